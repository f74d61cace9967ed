// The first page: the replica groups, drawn live.

import { sparkline, throughputChart } from "./chart.js";
import { ask, show } from "./dialog.js";
import { el } from "./dom.js";
import { bytes, clock, count, inPlainWords, rate, total } from "./format.js";
import { events, groups, isMissing, replicaLag } from "./groups.js";
import { isAdmin } from "./pulse.js";
import { ALL, backlog, bytesIn, lagIsKnown, messagesIn, messagesOut } from "./traffic.js";
import { badge, button, card, empty, fed, problem } from "./widgets.js";

/** @typedef {import("./api.js").Group} Group */
/** @typedef {import("./api.js").Member} Member */

/** @type {Record<string, string>} */
const ROLE_TONES = {
  master: "lead",
  slave: "plain",
  foreign: "plain",
  "apache-master": "lead",
  "apache-slave": "plain",
  down: "bad",
  failed: "bad",
};

/**
 * @param {Group} group
 * @param {Member} node
 */
function handOver(group, node) {
  const how = group.controller_mode
    ? "The master confirms what it has taken and steps down."
    : "It first catches up from the longest log. This is refused if an acknowledged message could be lost.";
  const text = el(
    "p",
    {},
    el("b", {}, node.address),
    ` becomes the master of ${group.group}. ${how} Sends pause meanwhile.`,
  );
  ask("Hand over", [text], "Hand over", async (_, work) => {
    const { warnings } = await work.post("hand-over", { address: node.address });
    groups.refresh();
    if (warnings.length) show("Handed over, with warnings", warnings.map(problem));
  });
}

/**
 * @param {Group} group
 * @param {Member} node
 */
function drawNode(group, node) {
  const tone = ROLE_TONES[node.role] ?? "warn";
  const answers = node.end !== undefined;
  const isMaster = node.address === group.master;
  const mayLead =
    isAdmin() &&
    node.role === "slave" &&
    (!group.controller_mode || (node.in_sync && group.master));
  return el(
    `div.node.${tone}`,
    { "data-node": node.address, "data-role": node.role },
    el(
      "div.who",
      {},
      el("b", {}, node.address),
      el(
        "div",
        {},
        badge(tone, node.role),
        node.role === "slave" &&
          badge(node.in_sync ? "good" : "warn", node.in_sync ? "in sync" : "out of sync"),
      ),
    ),
    isMaster && el("div.figure", {}, el("span", {}, "log end"), el("b", {}, bytes(node.end ?? 0))),
    answers &&
      !isMaster && [
        el("div.figure", {}, el("span", {}, "behind"), el("b", {}, bytes(node.lag ?? 0))),
        sparkline("second", replicaLag.points(node.address)),
        el("div.action", {}, mayLead && button("Hand over", () => handOver(group, node))),
      ],
    node.problem && el("p.why", {}, inPlainWords(node.problem)),
  );
}

/** @param {Group} group */
function factsOf(group) {
  if (group.controller_mode === undefined) return "";
  const facts = [group.controller_mode ? "automatic failover" : "fixed roles"];
  const inSync = group.nodes.filter((node) => node.in_sync && node.role !== "down").length;
  if (group.master) facts.push(`epoch ${group.epoch}`, `${inSync} in sync, ${group.copies} needed`);
  return facts.join(" · ");
}

/** @param {Group} group */
function drawGroup(group) {
  const master = group.nodes.find((node) => node.address === group.master);
  const others = group.nodes.filter((node) => node !== master);
  const whole = group.nodes.every((node) => node.in_sync && !node.problem);
  const state = whole ? badge("good", "healthy") : badge("warn", "degraded");
  const branches = others.map((node) =>
    el(`div.branch.${node.following && master ? "joined" : "cut"}`, {}, drawNode(group, node)),
  );
  return el(
    "section.card.group",
    { "data-key": group.group },
    el(
      "header",
      {},
      el(
        "h2",
        {},
        group.group,
        group.writable ? state : badge("bad", isMissing(group) ? "missing" : "cannot write"),
      ),
      el("span.note", {}, factsOf(group)),
    ),
    el("div", {}, !group.writable && problem(group.problem)),
    el(
      "div.topology",
      {},
      master ? drawNode(group, master) : el("div.node.vacant", {}, "No master"),
      others.length
        ? el("div.branches", {}, branches)
        : master && el("p.note", {}, "No slave, so each message has one copy."),
    ),
  );
}

/** @param {Group[]} all */
function drawTiles(all) {
  const writable = all.filter((group) => group.writable).length;
  const nodes = total(all, (group) => group.nodes.length);
  const missing = total(all, (group) => group.missing_nodes);
  const tiles = [
    [
      "Groups that can write",
      `${writable} of ${all.length}`,
      writable < all.length ? "bad" : "plain",
    ],
    ["Nodes up", `${nodes - missing} of ${nodes}`, missing ? "bad" : "plain"],
    ["Messages in", `${rate(messagesIn.last(ALL))}/s`, "plain"],
    ["Messages out", `${rate(messagesOut.last(ALL))}/s`, "plain"],
    ["Bytes in", `${bytes(bytesIn.last(ALL))}/s`, "plain"],
    ["Waiting for consumers", lagIsKnown() ? count(backlog.last(ALL)) : "unknown", "plain"],
  ];
  return el(
    "div.tiles",
    {},
    tiles.map(([label, value, tone]) =>
      el(`div.tile.${tone}`, {}, el("span", {}, label), el("b", {}, value)),
    ),
  );
}

function drawEvents() {
  const items = events.map(({ at, tone, text }) =>
    el(`li.${tone}`, {}, el("time", {}, clock(at)), el("span", {}, inPlainWords(text))),
  );
  return card(
    "Changes",
    items.length
      ? el("ul.events", {}, items)
      : el("p.note", {}, "No role has changed since this page was opened."),
  );
}

/** @param {Group[]} all */
function drawCluster(all) {
  if (!all.length) {
    const advice = "Nodes appear here as they register. Start one with this nameserver's address:";
    return el(
      "section.card",
      {},
      empty("No node has registered", advice, "gantry node -n HOST:PORT"),
    );
  }
  return [
    drawTiles(all),
    ...all.map(drawGroup),
    el("div.columns", {}, throughputChart(ALL), drawEvents()),
  ];
}

/** @returns {import("./widgets.js").View} */
export const clusterView = () => ({ draw: () => [fed(groups, drawCluster)] });
