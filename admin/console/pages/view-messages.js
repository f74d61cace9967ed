// Finding messages, and one message.

import { get } from "./api.js";
import { show } from "./dialog.js";
import { el, valuesOf } from "./dom.js";
import { Feed } from "./feed.js";
import { bytes, count, moment, plural } from "./format.js";
import { address, button, empty, fed, field, heading, problem, table } from "./widgets.js";

/** @typedef {import("./api.js").Message} Message */

const PREVIEW_CHARACTERS = 160;
const SUGGESTED_TOPICS = 500;

/** @param {string} base64 */
function hexOf(base64) {
  const pairs = [...atob(base64)].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"));
  return pairs.join(" ");
}

/** @param {[string, string | number][]} rows */
const facts = (rows) =>
  el(
    "dl",
    {},
    rows.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );

/** @param {Message} message */
function drawBody({ body, bodyBase64 = "", bodyError, size = 0 }) {
  if (bodyError) return [problem(bodyError)];
  const shown =
    body === undefined ? atob(bodyBase64).length : new TextEncoder().encode(body).length;
  const remarks = [
    bytes(size),
    body === undefined && "not text, so in hex",
    shown < size && `the first ${bytes(shown)}`,
  ];
  return [
    el("h3", {}, "Body ", el("span.note", {}, remarks.filter(Boolean).join(" · "))),
    el("pre", {}, body ?? hexOf(bodyBase64)),
  ];
}

/** @param {Message} message */
function showMessage(message) {
  const place = `${message.broker}, queue ${message.queue}, offset ${count(message.offset)}`;
  show(
    `Message in ${message.topic}`,
    facts([
      ["Id", message.id],
      ["Offset id", message.offsetId],
      ["Place", place],
      ["Stored", moment(message.storedMs)],
      ["Sent", `${moment(message.bornMs)} from ${message.bornHost}`],
      ["Retries", message.retries],
    ]),
    el("h3", {}, "Properties"),
    facts(Object.entries(message.properties)),
    drawBody(message),
  );
}

/** @param {Message} message */
const previewOf = ({ body, size = 0, bodyError }) =>
  body?.slice(0, PREVIEW_CHARACTERS) ??
  el("i", {}, bodyError ? "unreadable" : `${bytes(size)}, not text`);

/**
 * @param {Message[]} messages
 * @param {Record<string, string>} search
 */
function drawResults(messages, search) {
  if (!messages.length && Object.keys(search).length === 1 && search.topic) {
    return empty(
      "This topic holds no messages",
      "To send one:",
      "echo hello | gantry produce TOPIC",
    );
  }
  if (!messages.length) {
    return empty(
      "No message matches",
      "Keys must match whole. An id that a client made is found only with its topic.",
    );
  }
  const forwards = !search.key && search.since;
  return [
    el(
      "p.note",
      {},
      `${plural(messages.length, "message")}, ${forwards ? "oldest" : "newest"} first.`,
    ),
    table(forwards ? messages : [...messages].reverse(), [
      ["Stored", (message) => button(moment(message.storedMs), () => showMessage(message), "link")],
      ["Queue", ({ broker, queue }) => `${broker}/${queue}`],
      ["Offset", ({ offset }) => count(offset), "number"],
      ["Keys", ({ properties }) => properties.KEYS, "clipped"],
      ["Tag", ({ properties }) => properties.TAGS, "clipped"],
      ["Body", previewOf, "clipped.body"],
    ]),
  ];
}

/**
 * @param {URLSearchParams} query
 * @returns {import("./widgets.js").View}
 */
export function messagesView(query) {
  const search = Object.fromEntries(query);
  const since = search.since ? { since: String(Date.parse(search.since)) } : undefined;
  const topics = new Feed(() => get("topics"), 0);
  const found =
    search.topic || search.id
      ? new Feed(() => get("messages", { ...search, ...since }), 0)
      : undefined;

  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const wanted = address("messages", valuesOf(/** @type {HTMLFormElement} */ (event.target)));
    if (location.hash === wanted) found?.refresh();
    location.hash = wanted;
  };
  /**
   * @param {string} name
   * @param {import("./dom.js").Attributes} more
   */
  const input = (name, more = {}) =>
    el("input", { name, value: search[name], autocomplete: "off", ...more });
  const suggestions = () =>
    (topics.value ?? [])
      .filter((topic) => !topic.builtIn)
      .slice(0, SUGGESTED_TOPICS)
      .map(({ name }) => el("option", { value: name }));
  const draw = () => [
    heading("Messages"),
    el(
      "form.card.search",
      { onsubmit },
      field("Topic", input("topic", { list: "topics" })),
      field("Key", input("key")),
      field("Message id", input("id")),
      field("Stored from (local time)", input("since", { type: "datetime-local", step: 1 })),
      el("button.primary", { type: "submit" }, "Search"),
      el("datalist", { id: "topics" }, suggestions()),
    ),
    el(
      "section.card",
      {},
      found
        ? fed(found, (messages) => drawResults(messages, search))
        : empty(
            "Choose a topic",
            "A topic alone shows its newest messages. Add a key, an id or a time to find others.",
          ),
    ),
  ];
  return { draw };
}
