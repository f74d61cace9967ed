// The list of topics, and one topic.

import { get, post } from "./api.js";
import { chart, sparkline, throughputChart } from "./chart.js";
import { ask } from "./dialog.js";
import { el } from "./dom.js";
import { Feed, redraw } from "./feed.js";
import { age, bytes, count, moment, rate } from "./format.js";
import { bytesIn, consumers, lagIsKnown, messagesIn, messagesOut } from "./traffic.js";
import {
  Filter,
  address,
  badge,
  button,
  card,
  consumerLink,
  empty,
  fed,
  field,
  heading,
  table,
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
  ask("Create a topic", fields, "Create", async (values) => {
    await post("create-topic", values);
    location.hash = address("topic", { name: values.topic });
  });
}

/** @param {Topic[]} topics */
function drawTopics(topics) {
  // By name, as rows that moved with their rates could not be clicked.
  return table(
    topics.sort((a, b) => (a.name < b.name ? -1 : 1)),
    [
      ["Topic", ({ name }) => topicLink(name)],
      [
        "Replica groups",
        ({ groups, missing }) => [
          groups.sort().join(", "),
          " ",
          missing.map((name) => badge("bad", `${name} is missing`)),
        ],
      ],
      ["Queues", ({ queues }) => count(queues), "number"],
      ["In/s", ({ name }) => rate(messagesIn.last(name)), "number"],
      ["Out/s", ({ name }) => rate(messagesOut.last(name)), "number"],
      ["Messages in, lately", ({ name }) => sparkline("first", messagesIn.points(name)), "trend"],
    ],
  );
}

/** @returns {View} */
export function topicsView() {
  const feed = new Feed(() => get("topics"), 5000);
  const filter = new Filter();
  let withBuiltIn = false;
  const onchange = () => {
    withBuiltIn = !withBuiltIn;
    redraw();
  };
  /** @param {Topic[]} all */
  const drawList = (all) => {
    const shown = all.filter(
      (topic) => (withBuiltIn || !topic.builtIn) && filter.passes(topic.name),
    );
    if (shown.length) return drawTopics(shown);
    if (filter.text)
      return empty("No topic has that in its name", "Built-in topics are hidden unless ticked.");
    return empty(
      "No topics yet",
      "Create one here, or from a terminal:",
      "gantry topic create orders",
    );
  };
  const draw = () => [
    heading(
      "Topics",
      el("label.tick", {}, el("input", { type: "checkbox", onchange }), "Built-in"),
      filter.draw(),
      button("Create topic", createTopic, "primary"),
    ),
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
      ["Group", ({ name }) => consumerLink(name)],
      ["Lag", ({ lag }) => (known ? count(lag) : "unknown"), "number"],
      [
        "Oldest has waited",
        ({ lag, ageMs }) => (!known ? "unknown" : lag ? age(ageMs) : "–"),
        "number",
      ],
    ],
  );
}

/**
 * @param {URLSearchParams} query
 * @returns {View}
 */
export function topicView(query) {
  const topic = query.get("name") ?? "";
  const feed = new Feed(() => get("queues", { topic }), 2000);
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
    card(
      "Queues",
      table(queues, [
        ["Replica group", ({ broker }) => broker],
        ["Queue", ({ queue }) => queue, "number"],
        ["First offset", ({ first }) => count(first), "number"],
        ["End", ({ end }) => count(end), "number"],
        ["Messages", ({ first, end }) => count(end - first), "number"],
        ["Last stored", ({ lastStoredMs }) => moment(lastStoredMs), "number"],
      ]),
    ),
  ];
  const draw = () => [
    heading(topic, el("a.button", { href: address("messages", { topic }) }, "Browse messages")),
    fed(feed, drawTopic),
  ];
  return { draw, feeds: [feed] };
}
