// The list of consumer groups, and one group.

import { address, param } from "./address.js";
import { get } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { el } from "./dom.js";
import { Feed } from "./feed.js";
import { age, count, plural, rate } from "./format.js";
import { groups } from "./groups.js";
import { isAdmin } from "./pulse.js";
import { DEAD_LETTERS, resendAll } from "./resend.js";
import { resetOffsets } from "./reset.js";
import { numberColumn, table, textColumn } from "./table.js";
import { backlog, consumers, lagIsKnown, messagesRead } from "./traffic.js";
import {
  badge,
  button,
  card,
  consumerLink,
  empty,
  fed,
  filters,
  heading,
  nameFilter,
  problem,
  topicLink,
} from "./widgets.js";

/** @typedef {import("./traffic.js").Consumer & {paused: boolean, builtIn: boolean}} Row */
/** @typedef {import("./api.js").ReadQueue} ReadQueue */
/** @typedef {import("./api.js").Answers["consumer-groups"]} Definitions */
/** @typedef {import("./widgets.js").View} View */

const followDefinitions = () => new Feed(() => get("consumer-groups"), 5000);

/**
 * @param {string} name
 * @returns {Row}
 */
const idle = (name) => ({
  name,
  clients: 0,
  broadcast: false,
  readings: [],
  paused: false,
  builtIn: false,
});

/**
 * The groups that are defined, and those that are active, by name.
 * @param {Definitions} definitions
 */
function rowsOf(definitions = []) {
  const rows = new Map(
    consumers.value?.map((each) => [each.name, { ...idle(each.name), ...each }]),
  );
  for (const { name, paused, builtIn } of definitions) {
    const row = rows.get(name) ?? idle(name);
    rows.set(name, { ...row, builtIn, paused: paused || row.paused });
  }
  return rows;
}

/** @param {Row} row */
const stateOf = ({ clients, paused, broadcast }) => [
  paused && badge("warn", "paused"),
  clients ? badge("good", plural(clients, "client")) : badge("plain", "idle"),
  broadcast && badge("plain", "broadcast"),
];

/**
 * @param {Row} row
 * @param {string} text
 */
const ifLagKnown = ({ broadcast }, text) => (broadcast ? "–" : lagIsKnown() ? text : "unknown");

/** @param {Row} row */
const topicsOf = ({ readings }) =>
  readings
    .map(({ topic }) => topic)
    .filter((name) => !name.startsWith("%RETRY%"))
    .sort();

/** @type {import("./table.js").Column<Row>[]} */
const GROUP_COLUMNS = [
  textColumn(
    "Group",
    ({ name }) => name,
    ({ name }) => consumerLink(name),
  ),
  {
    title: "State",
    by: ({ paused, clients }) => (paused ? -1 : clients),
    cell: stateOf,
    kind: "badges",
  },
  textColumn(
    "Topics",
    (row) => topicsOf(row).join(),
    (row) => topicsOf(row).flatMap((name, i) => [i > 0 && ", ", topicLink(name)]),
  ),
  numberColumn("Read/s", ({ name }) => messagesRead.last(name), rate),
  numberColumn(
    "Lag",
    ({ name }) => backlog.last(name),
    (lag, row) => ifLagKnown(row, count(lag)),
  ),
  numberColumn(
    "Oldest has waited",
    ({ readings }) => Math.max(-1, ...readings.filter(({ lag }) => lag).map(({ ageMs }) => ageMs)),
    (ms, row) => ifLagKnown(row, ms < 0 ? "–" : age(ms)),
  ),
  {
    title: "Lag, lately",
    cell: ({ name }) => sparkline("second", backlog.points(name)),
    kind: "trend",
  },
];

function drawUnheard() {
  const names = groups.value?.map(({ group }) => group).filter((name) => !lagIsKnown([name]));
  if (!consumers.value || !names?.length) return null;
  return problem(
    `No master of ${names.join(", ")} tells its lag, so sums are unknown and groups may be left out.`,
  );
}

/** @returns {View} */
export function consumersView() {
  const definitions = followDefinitions();
  const drawList = () => {
    const [passes, withBuiltIn] = [nameFilter(), param("builtIn")];
    const all = [...rowsOf(definitions.value).values()].filter(
      (row) => withBuiltIn || !row.builtIn,
    );
    const shown = all.filter(({ name }) => passes(name));
    if (!all.length && definitions.value && lagIsKnown()) {
      const advice = "A group appears once it is created or connects. To start one:";
      return empty("No consumer groups yet", advice, "gantry consume orders --group billing");
    }
    if (!all.length) return null;
    if (!shown.length)
      return empty("No group has that in its name", "Clear the filter to see them all.");
    return table(
      shown.sort((a, b) => (a.name < b.name ? -1 : 1)),
      GROUP_COLUMNS,
    );
  };
  const drawTrouble = () => {
    const lack = !consumers.error && (definitions.error || definitions.gap);
    return drawUnheard() || (lack && problem(`Idle and paused groups may be left out: ${lack}`));
  };
  return {
    draw: () => [
      heading("Consumer groups", filters()),
      el("section.card", {}, el("div", {}, drawTrouble()), fed(consumers, drawList)),
    ],
    feeds: [definitions],
  };
}

/** @type {import("./table.js").Column<ReadQueue>[]} */
const QUEUE_COLUMNS = [
  textColumn(
    "Topic",
    ({ topic }) => topic,
    ({ topic }) => topicLink(topic),
  ),
  textColumn("Replica group", ({ broker }) => broker),
  numberColumn("Queue", ({ queue }) => queue),
  numberColumn("End", ({ end }) => end),
];
/** @type {import("./table.js").Column<ReadQueue>[]} */
const PROGRESS_COLUMNS = [
  numberColumn("Committed", ({ committed }) => committed),
  numberColumn("Lag", ({ lag }) => lag),
  numberColumn("In flight", ({ inFlight }) => inFlight),
  numberColumn(
    "Oldest has waited",
    ({ waitingSinceMs: since }) => (since ? Date.now() - since : 0),
    (ms) => (ms ? age(ms) : "–"),
  ),
];

/** @type {import("./table.js").Column<import("./api.js").Client>[]} */
export const CLIENT_COLUMNS = [
  textColumn("Client", ({ clientId }) => clientId),
  textColumn("Address", ({ clientAddr }) => clientAddr),
  textColumn("Language", ({ language }) => language),
  textColumn("gRPC SDK", ({ sdkVersion }) => sdkVersion ?? "–"),
];
/** @type {import("./table.js").Column<import("./api.js").Subscription>[]} */
const SUBSCRIPTION_COLUMNS = [
  textColumn("Subscribed to", ({ topic }) => topic),
  textColumn("Filter", ({ subString }) => subString),
];

/** @param {import("./api.js").Answers["clients"]} answer */
function drawClients({ connectionSet = [], subscriptionTable = {} }) {
  const subscriptions = Object.values(subscriptionTable);
  return [
    connectionSet.length > 0 && table(connectionSet, CLIENT_COLUMNS),
    subscriptions.length > 0 && table(subscriptions, SUBSCRIPTION_COLUMNS),
  ];
}

/** @param {Row} row */
function drawLag({ name, broadcast }) {
  if (!broadcast && lagIsKnown()) {
    return chart("Lag", rate, [
      { label: "messages", tone: "second", points: backlog.points(name) },
    ]);
  }
  const why = "Broadcasting consumers keep their own offsets, so only they know their lag.";
  return card("Lag", el("p.note", {}, broadcast ? why : "unknown"));
}

/**
 * @param {string} group
 * @param {Feed<{waiting: number}>} letters
 */
function drawLetters(group, letters) {
  /** @param {{waiting: number}} answer */
  const draw = ({ waiting }) => {
    const href = address("messages", {
      topic: DEAD_LETTERS + group,
      waiting: "yes",
      order: "oldest",
    });
    const resend = () => resendAll(group, waiting, () => letters.refresh());
    return el(
      "div.pager",
      {},
      el("span", {}, `${letters.gap && "At least "}${plural(waiting, "message")} waiting`),
      waiting > 0 &&
        isAdmin() && [el("a.button", { href }, "Show them"), button("Resend all", resend)],
    );
  };
  return card("Dead letters", fed(letters, draw));
}

/**
 * @param {Record<string, string>} query
 * @returns {View}
 */
export function consumerView(query) {
  const group = query.name ?? "";
  const definitions = followDefinitions();
  const feed = new Feed(() => get("progress", { group }), 2000);
  const letters = new Feed(() => get("dead-letters", { topic: DEAD_LETTERS + group }), 5000);
  const clients = new Feed(async () => (isAdmin() ? get("clients", { group }) : {}), 2000);
  /**
   * @param {Row} row
   * @param {ReadQueue[]} queues
   */
  const drawGroup = (row, queues) => {
    // Until the nodes have said whether it broadcasts, its lag could be a false one.
    if (!consumers.value) return null;
    const columns = row.broadcast ? QUEUE_COLUMNS : [...QUEUE_COLUMNS, ...PROGRESS_COLUMNS];
    const nothing =
      !feed.gap &&
      empty("This group reads nothing", "It has no subscription, and has committed no offset.");
    return [
      queues.length > 0 &&
        el(
          "div.columns",
          {},
          drawLag(row),
          chart("Messages a second", rate, [
            { label: "read", tone: "first", points: messagesRead.points(group) },
          ]),
        ),
      drawLetters(group, letters),
      card("Queues", queues.length ? table(queues, columns) : nothing),
      isAdmin() && row.clients > 0 && card("Clients", fed(clients, drawClients)),
    ];
  };
  const draw = () => {
    const row = rowsOf(definitions.value).get(group) ?? idle(group);
    const topics = [...new Set(feed.value?.map((queue) => queue.topic))].sort(
      (a, b) => Number(a.startsWith("%")) - Number(b.startsWith("%")),
    );
    const reset = () =>
      resetOffsets(row, topics, () => [feed, consumers].forEach((each) => each.refresh()));
    const controls = feed.value &&
      consumers.value && [
        el("span.badges", {}, stateOf(row)),
        isAdmin() && topics.length > 0 && button("Reset offsets", reset),
      ];
    return [heading(group, controls), fed(feed, (queues) => drawGroup(row, queues))];
  };
  return { draw, feeds: [feed, definitions, letters, clients] };
}
