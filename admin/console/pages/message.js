// The message that the address has open, above whichever view it is.

import { addressWith, amend, param } from "./address.js";
import { get, urlOf } from "./api.js";
import { open } from "./dialog.js";
import { el, patch } from "./dom.js";
import { Feed } from "./feed.js";
import { bytes, count, moment } from "./format.js";
import { DEAD_LETTERS, resendOne } from "./resend.js";
import { button, fed, problem } from "./widgets.js";

/** @typedef {import("./api.js").Message} Message */

const HEX_ROW_BYTES = 16;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/gs;
const JSON_MAX_INDENT = 20;

/** @param {Uint8Array} data */
function hexOf(data) {
  const rows = [];
  for (let at = 0; at < data.length; at += HEX_ROW_BYTES) {
    const row = [...data.subarray(at, at + HEX_ROW_BYTES)];
    const pairs = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const text = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    rows.push(`${at.toString(16).padStart(4, "0")}  ${pairs.padEnd(3 * HEX_ROW_BYTES)} ${text}`);
  }
  return rows.join("\n");
}

/**
 * Only white space changes. Printing the parsed value would round long ids and drop repeated keys.
 * @param {string} text
 * @returns {string | undefined} nothing if it is not JSON
 */
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  const newline = (step = 0) => `\n${"  ".repeat(Math.min((depth += step), JSON_MAX_INDENT))}`;
  const pieces = (text.match(JSON_TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    if (token === ",") return token + newline();
    return token === ":" ? ": " : token;
  });
  return pieces.join("");
}

/** @param {Message} message */
function drawBody({ body, bodyBase64 = "", bodyError, size = 0, offsetId }) {
  if (bodyError) return [problem(bodyError)];
  const data =
    body === undefined
      ? Uint8Array.from(atob(bodyBase64), (byte) => byte.charCodeAt(0))
      : new TextEncoder().encode(body);
  const json = body && indented(body);
  const forms = [
    { name: "Text", draw: () => body ?? new TextDecoder().decode(data) },
    ...(json ? [{ name: "JSON", draw: () => json }] : []),
    { name: "Hex", draw: () => hexOf(data) },
  ];
  const chosen =
    forms.find(({ name }) => name.toLowerCase() === param("body")) ??
    forms[body === undefined || json ? 1 : 0];
  const remarks = [
    bytes(size),
    body === undefined && "not text",
    data.length < size && `showing the first ${bytes(data.length)}`,
  ];
  const choices = forms.map(({ name }) => {
    const onclick = () => amend({ body: name.toLowerCase() });
    return el(
      "button",
      { type: "button", "aria-pressed": `${name === chosen.name}`, onclick },
      name,
    );
  });
  const download = { href: urlOf("body", { id: offsetId }).href, download: `${offsetId}.bin` };
  return [
    el(
      "div.heading",
      {},
      el("h3", {}, "Body ", el("span.note", {}, remarks.filter(Boolean).join(" · "))),
      el("div.controls", {}, el("div.choice", {}, choices), el("a.button", download, "Download")),
    ),
    el("pre", {}, chosen.draw()),
  ];
}

/** @param {[string, string | number][]} rows */
const facts = (rows) =>
  el(
    "dl",
    {},
    rows.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );

/** @param {Message} message */
const drawMessage = (message) => [
  facts([
    ["Topic", message.topic],
    ["Id", message.id],
    ["Offset id", message.offsetId],
    ["Place", `${message.broker}, queue ${message.queue}, offset ${count(message.offset)}`],
    ["Stored", moment(message.storedMs)],
    ["Sent", `${moment(message.bornMs)} from ${message.bornHost}`],
    ["Retries", message.retries],
  ]),
  el("h3", {}, "Properties"),
  facts(Object.entries(message.properties)),
  ...drawBody(message),
];

/** @param {import("./api.js").Story} story */
const drawStory = ({ events, groups }) => [
  facts(
    events.map(({ timeMs, event, group, detail }) => [
      moment(timeMs),
      `${event}${group && ` (${group})`}: ${detail}`,
    ]),
  ),
  groups.length > 0 && el("h3", {}, "Consumer groups"),
  facts(groups.map(({ group, topic, state }) => [group, `${state} in ${topic}`])),
];

/** @type {{id: string, feed: Feed<Message>, story?: Feed<import("./api.js").Story>, dialog: HTMLDialogElement} | undefined} */
let shown;

function close() {
  location.hash = addressWith({ open: "", body: "", trace: "" });
}

/** Opens, redraws or closes the dialog, as the address says. */
export function drawOpenMessage() {
  const id = param("open");
  if (shown && shown.id !== id) {
    shown.dialog.close();
    shown = undefined;
  }
  if (!id) return;
  if (!shown) {
    const dialog = open("wide", "Message", el("div"));
    dialog.addEventListener("close", () => shown?.dialog === dialog && close());
    shown = { id, feed: new Feed(() => get("message", { id }), 0), dialog };
  }
  // A trace searches every topic, so it is made only when asked for.
  if (param("trace")) shown.story ??= new Feed(() => get("trace", { id }), 0);
  const story = param("trace") ? shown.story : undefined;
  const message = shown.feed.value;
  const footer = el(
    "footer",
    {},
    message?.topic.startsWith(DEAD_LETTERS) && button("Resend", () => resendOne(message)),
    button(story ? "Message" : "Trace", () => amend({ trace: story ? "" : "yes" })),
    button("Close", close),
  );
  const content = el(
    "div",
    {},
    story ? fed(story, drawStory) : fed(shown.feed, drawMessage),
    footer,
  );
  patch(/** @type {ChildNode} */ (shown.dialog.lastChild), content);
}
