// The list of topics, and one topic.

import { address, param } from "./address.js";
import { get } from "./api.js";
import { chart, sparkline, throughputChart } from "./chart.js";
import { ask } from "./dialog.js";
import { el } from "./dom.js";
import { Feed } from "./feed.js";
import { age, bytes, count, moment, rate } from "./format.js";
import { isAdmin } from "./pulse.js";
import { numberColumn, table, textColumn } from "./table.js";
import { bytesIn, consumers, lagIsKnown, messagesIn, messagesOut } from "./traffic.js";
import { CLIENT_COLUMNS } from "./view-consumers.js";
import {
  badge,
  button,
  card,
  consumerLink,
  empty,
  fed,
  field,
  filters,
  heading,
  nameFilter,
  topicLink,
} from "./widgets.js";

/** @typedef {import("./api.js").Topic} Topic */
/** @typedef {import("./widgets.js").View} View */

function createTopic() {
  const fields = [
    field("Name", el("input", { name: "topic", required: true, autocomplete: "off" })),
    field(
      "Queues in each replica group",
      el("input", { name: "queues", type: "number", min: 1, max: 1024, value: 8, required: true }),
    ),
    el(
      "p.note",
      {},
      "Queues bound how many consumers of one group share the work. They can be added later, but not removed.",
    ),
  ];
  ask("Create a topic", fields, "Create", async (values, work) => {
    await work.post("create-topic", values);
    location.hash = address("topic", { name: values.topic });
  });
}

/** @param {Topic[]} topics */
function drawTopics(topics) {
  // By name, as rows that moved with their rates could not be clicked.
  return table(
    topics.sort((a, b) => (a.name < b.name ? -1 : 1)),
    [
      textColumn(
        "Topic",
        ({ name }) => name,
        ({ name }) => topicLink(name),
      ),
      textColumn(
        "Replica groups",
        ({ groups }) => groups.sort().join(", "),
        ({ groups, missing }) => [
          groups.join(", "),
          " ",
          missing.map((name) => badge("bad", `${name} is missing`)),
        ],
      ),
      numberColumn("Queues", ({ queues }) => queues),
      numberColumn("In/s", ({ name }) => messagesIn.last(name), rate),
      numberColumn("Out/s", ({ name }) => messagesOut.last(name), rate),
      {
        title: "Messages in, lately",
        cell: ({ name }) => sparkline("first", messagesIn.points(name)),
        kind: "trend",
      },
    ],
  );
}

/** @returns {View} */
export function topicsView() {
  const feed = new Feed(() => get("topics"), 5000);
  /** @param {Topic[]} all */
  const drawList = (all) => {
    const [passes, withBuiltIn] = [nameFilter(), param("builtIn")];
    const shown = all.filter((topic) => (withBuiltIn || !topic.builtIn) && passes(topic.name));
    if (shown.length) return drawTopics(shown);
    if (param("filter"))
      return empty("No topic has that in its name", "Built-in topics are hidden unless ticked.");
    return empty(
      "No topics yet",
      isAdmin() ? "Create one here, or from a terminal:" : "An admin can create one:",
      "gantry topic create orders",
    );
  };
  const draw = () => [
    heading("Topics", filters(), isAdmin() && button("Create topic", createTopic, "primary")),
    el("section.card", {}, fed(feed, drawList)),
  ];
  return { draw, feeds: [feed] };
}

/**
 * @param {string} topic
 * @param {boolean} known whether every replica group of the topic has told its lag
 */
function drawReaders(topic, known) {
  const rows = (consumers.value ?? []).flatMap(({ name, readings }) =>
    readings.filter((reading) => reading.topic === topic).map((reading) => ({ name, ...reading })),
  );
  if (!rows.length && !known) return el("p.note", {}, "unknown");
  if (!rows.length) return el("p.note", {}, "No group has committed an offset in this topic.");
  return table(
    rows.sort((a, b) => a.name.localeCompare(b.name)),
    [
      textColumn(
        "Group",
        ({ name }) => name,
        ({ name }) => consumerLink(name),
      ),
      numberColumn(
        "Lag",
        ({ lag }) => lag,
        (lag) => (known ? count(lag) : "unknown"),
      ),
      numberColumn(
        "Oldest has waited",
        ({ ageMs }) => ageMs,
        (ms, { lag }) => (!known ? "unknown" : lag ? age(ms) : "–"),
      ),
    ],
    "readers",
  );
}

/** @param {import("./api.js").TopicStorage[]} groups */
function drawStorage(groups) {
  return table(
    groups,
    [
      textColumn("Replica group", ({ broker }) => broker),
      numberColumn(
        "Keeps",
        ({ keepMs }) => keepMs,
        (ms, { keepBytes }) =>
          (ms < 0 ? "for ever" : age(ms)) + (keepBytes ? `, up to ${bytes(keepBytes)}` : ""),
      ),
      numberColumn("Local", ({ localBytes }) => localBytes, bytes),
      numberColumn("Archived", ({ archivedBytes }) => archivedBytes, bytes),
      numberColumn("Oldest message", ({ oldestStored }) => oldestStored, moment),
    ],
    "storage",
  );
}

/**
 * @param {Record<string, string>} query
 * @returns {View}
 */
export function topicView(query) {
  const topic = query.name ?? "";
  const feed = new Feed(() => get("queues", { topic }), 2000);
  const storage = new Feed(() => get("storage", { topic }), 5000);
  const producers = new Feed(async () => (isAdmin() ? get("producers", { topic }) : []), 2000);
  /** @param {import("./api.js").TopicQueue[]} queues */
  const drawTopic = (queues) => [
    el(
      "div.columns",
      {},
      throughputChart(topic),
      chart("Bytes a second", bytes, [
        { label: "in", tone: "first", points: bytesIn.points(topic) },
      ]),
    ),
    card(
      "Consumer groups",
      drawReaders(topic, !feed.gap && lagIsKnown(queues.map(({ broker }) => broker))),
    ),
    Boolean(producers.value?.length) &&
      card(
        "gRPC producers",
        fed(producers, (all) => table(all, CLIENT_COLUMNS, "producers")),
      ),
    Boolean(storage.value?.length) && card("Storage", fed(storage, drawStorage)),
    card(
      "Queues",
      table(queues, [
        textColumn("Replica group", ({ broker }) => broker),
        numberColumn("Queue", ({ queue }) => queue),
        numberColumn("First offset", ({ first }) => first),
        numberColumn("End", ({ end }) => end),
        numberColumn("Messages", ({ first, end }) => end - first),
        numberColumn("Last stored", ({ lastStoredMs }) => lastStoredMs, moment),
      ]),
    ),
  ];
  const draw = () => [
    heading(
      topic,
      isAdmin() &&
        feed.value &&
        el("a.button", { href: address("messages", { topic }) }, "Browse messages"),
    ),
    fed(feed, drawTopic),
  ];
  return { draw, feeds: [feed, producers, storage] };
}
