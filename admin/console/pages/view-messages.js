// Finding messages.

import { address, addressWith } from "./address.js";
import { get } from "./api.js";
import { el, valuesOf } from "./dom.js";
import { Feed } from "./feed.js";
import { bytes, moment, plural } from "./format.js";
import { isAdmin, pulse } from "./pulse.js";
import { numberColumn, pager, table, textColumn } from "./table.js";
import { empty, fed, field, heading } from "./widgets.js";

/** @typedef {import("./api.js").Message} Message */
/** @typedef {import("./address.js").Query} Query */

const PREVIEW_CHARACTERS = 160;
const SUGGESTED_TOPICS = 500;

/** @param {Message} message */
const previewOf = ({ body, size = 0, bodyError }) =>
  body?.slice(0, PREVIEW_CHARACTERS) ??
  el("i", {}, bodyError ? "unreadable" : `${bytes(size)}, not text`);

/** @type {import("./table.js").Column<Message>[]} */
const COLUMNS = [
  {
    title: "Stored",
    by: ({ storedMs }) => storedMs,
    cell: ({ storedMs, offsetId }) =>
      el("a", { href: addressWith({ open: offsetId }) }, moment(storedMs)),
    kind: "time",
  },
  textColumn("Queue", ({ broker, queue }) => `${broker}/${queue}`),
  numberColumn("Offset", ({ offset }) => offset),
  { ...textColumn("Keys", ({ properties }) => properties.KEYS ?? ""), kind: "clipped" },
  { ...textColumn("Tag", ({ properties }) => properties.TAGS ?? ""), kind: "clipped" },
  { title: "Body", cell: previewOf, kind: "clipped.body" },
];

/**
 * @param {import("./api.js").Answers["messages"]} page
 * @param {Query} search
 */
function drawResults({ messages, next }, { order, after, key, id, since, waiting }) {
  if (!messages.length && waiting) return empty("No dead letters wait", "");
  if (!messages.length && !(after || key || id || since)) {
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
  const summary = `${plural(messages.length, "message")}, ${order} first${next ? ", and there are more" : ""}.`;
  return [
    pager(summary, [
      ["First page", after && addressWith({ after: "" })],
      [order === "oldest" ? "Newer" : "Older", next && addressWith({ after: next })],
    ]),
    table(order === "oldest" ? messages : [...messages].reverse(), COLUMNS),
  ];
}

/** @param {Query} search */
async function find({ since, ...search }) {
  if (!since) return get("messages", search);
  if (Number.isNaN(Date.parse(since))) throw new Error(`"${since}" is not a time`);
  return get("messages", { ...search, since: `${Math.max(Date.parse(since), 0)}` });
}

/**
 * @param {Query} query
 * @returns {import("./widgets.js").View}
 */
export function messagesView(query) {
  const order = query.order ?? (query.since && !query.key ? "oldest" : "newest");
  /** @type {Query} */
  const search = { ...query, order: order === "oldest" ? order : "newest" };
  const topics = new Feed(() => get("topics"), 0);
  const found = search.topic || search.id ? new Feed(() => find(search), 0) : undefined;

  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const values = valuesOf(/** @type {HTMLFormElement} */ (event.target));
    // The address has UTC, so that it means the same moment to whoever it is sent to.
    if (values.since) values.since = new Date(values.since).toISOString();
    const wanted = address("messages", values);
    if (location.hash === wanted) found?.refresh();
    location.hash = wanted;
  };
  /**
   * @param {string} name
   * @param {import("./dom.js").Attributes} more
   */
  const input = (name, more = {}) =>
    el("input", { name, value: search[name], autocomplete: "off", ...more });
  const localSince = moment(Date.parse(search.since)).replace(" ", "T").replace("–", "");
  const orders = () =>
    [
      ["", "Automatic"],
      ["newest", "Newest first"],
      ["oldest", "Oldest first"],
    ].map(([value, text]) => el("option", { value, selected: value === query.order }, text));
  const suggestions = () =>
    (topics.value ?? [])
      .filter((topic) => !topic.builtIn)
      .slice(0, SUGGESTED_TOPICS)
      .map(({ name }) => el("option", { value: name }));
  const drawSearch = () => [
    el(
      "form.card.search",
      { onsubmit },
      field("Topic", input("topic", { list: "topics" })),
      field("Key", input("key")),
      field("Message id", input("id")),
      field(
        "Stored from (local time)",
        input("since", { type: "datetime-local", step: 1, value: localSince }),
      ),
      field("Order", el("select", { name: "order" }, orders())),
      el("button.primary", { type: "submit" }, "Search"),
      el("datalist", { id: "topics" }, suggestions()),
    ),
    el(
      "section.card",
      {},
      found
        ? fed(found, (page) => drawResults(page, search))
        : empty(
            "Choose a topic",
            "A topic alone shows its newest messages. Add a key, an id or a time to find others.",
          ),
    ),
  ];
  const refusal = () =>
    pulse.value && empty("Only an admin may read messages", "Sign in with an admin account.");
  const draw = () => [
    heading(search.waiting ? "Dead letters that wait" : "Messages"),
    isAdmin() ? drawSearch() : refusal(),
  ];
  return { draw };
}
