// The list of consumer groups, and one group.

import { get, post } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { ask } from "./dialog.js";
import { el } from "./dom.js";
import { Feed } from "./feed.js";
import { age, count, plural, rate, total } from "./format.js";
import { groups } from "./groups.js";
import { backlog, consumers, lagIsKnown, messagesRead } from "./traffic.js";
import {
  Filter,
  badge,
  button,
  card,
  consumerLink,
  empty,
  fed,
  field,
  heading,
  problem,
  table,
  topicLink,
} from "./widgets.js";

/** @typedef {import("./traffic.js").Consumer} Consumer */
/** @typedef {import("./widgets.js").View} View */

/** @param {number} clients */
const presence = (clients) =>
  clients ? badge("good", plural(clients, "client")) : badge("plain", "no client");

/** @param {Consumer} consumer */
function oldestOf({ readings }) {
  if (!lagIsKnown()) return "unknown";
  const waiting = readings.filter((reading) => reading.lag);
  return waiting.length ? age(Math.max(...waiting.map((reading) => reading.ageMs))) : "–";
}

/** @param {Consumer} consumer */
function topicsOf({ readings }) {
  const names = readings
    .map((reading) => reading.topic)
    .filter((name) => !name.startsWith("%RETRY%"));
  return names.sort().flatMap((name, i) => [i > 0 && ", ", topicLink(name)]);
}

function drawUnheard() {
  const names = groups.value?.map(({ group }) => group).filter((name) => !lagIsKnown([name]));
  if (!consumers.value || !names?.length) return null;
  return problem(
    `No master of ${names.join(", ")} tells its lag, so sums are unknown and groups may be left out.`,
  );
}

/** @returns {View} */
export function consumersView() {
  const filter = new Filter();
  /** @param {Consumer[]} all */
  const drawList = (all) => {
    const shown = all.filter(({ name }) => filter.passes(name));
    if (!all.length && lagIsKnown()) {
      const advice = "A group appears once it connects or commits an offset. To start one:";
      return empty("No consumer groups yet", advice, "gantry consume orders --group billing");
    }
    if (!all.length) return null;
    if (!shown.length)
      return empty("No group has that in its name", "Clear the filter to see them all.");
    return table(
      shown.sort((a, b) => a.name.localeCompare(b.name)),
      [
        ["Group", ({ name }) => consumerLink(name)],
        ["Connected", ({ clients }) => presence(clients)],
        ["Topics", topicsOf],
        ["Read/s", ({ name }) => rate(messagesRead.last(name)), "number"],
        ["Lag", ({ name }) => (lagIsKnown() ? count(backlog.last(name)) : "unknown"), "number"],
        ["Oldest has waited", oldestOf, "number"],
        ["Lag, lately", ({ name }) => sparkline("second", backlog.points(name)), "trend"],
      ],
    );
  };
  return {
    draw: () => [
      heading("Consumer groups", filter.draw()),
      el("section.card", {}, el("div", {}, drawUnheard()), fed(consumers, drawList)),
    ],
  };
}

/**
 * @param {Record<string, string>} reset
 * @param {() => void} done
 */
async function confirmReset(reset, done) {
  const plan = await post("reset", { ...reset, dryRun: "true" });
  const again = total(plan, ({ from, to }) => Math.max(from - to, 0));
  const skipped = total(plan, ({ from, to }) => Math.max(to - from, 0));
  const effect = el(
    "p",
    {},
    `${reset.group} will read `,
    el("b", {}, plural(again, "message")),
    ` of ${reset.topic} again, and skip `,
    el("b", {}, plural(skipped, "message")),
    ". Running consumers move at once.",
  );
  ask("Confirm the reset", [effect], "Reset", async () => {
    await post("reset", reset);
    done();
  });
}

/**
 * @param {string} group
 * @param {string[]} topics
 * @param {() => void} done
 */
function resetOffsets(group, topics, done) {
  const time = /** @type {HTMLInputElement} */ (
    el("input", { type: "datetime-local", name: "at", step: 1, required: true, disabled: true })
  );
  const places = [
    ["start", "The oldest message"],
    ["end", "The end, skipping all that wait"],
    ["time", "A time"],
  ];
  /** @param {Event} event */
  const onchange = (event) => {
    time.disabled = /** @type {HTMLSelectElement} */ (event.target).value !== "time";
  };
  const fields = [
    field(
      "Topic",
      el(
        "select",
        { name: "topic" },
        topics.map((name) => el("option", {}, name)),
      ),
    ),
    field(
      "Move to",
      el(
        "select",
        { name: "to", onchange },
        places.map(([value, text]) => el("option", { value }, text)),
      ),
    ),
    field("Local time", time),
  ];
  ask(`Reset the offsets of ${group}`, fields, "Preview", ({ topic, to, at }) =>
    confirmReset({ group, topic, to: to === "time" ? String(Date.parse(at)) : to }, done),
  );
}

/**
 * @param {URLSearchParams} query
 * @returns {View}
 */
export function consumerView(query) {
  const group = query.get("name") ?? "";
  const feed = new Feed(() => get("progress", { group }), 2000);
  /** @param {import("./api.js").ReadQueue[]} queues */
  const drawGroup = (queues) => {
    if (!queues.length && feed.gap) return null;
    if (!queues.length)
      return empty(
        "This group reads nothing",
        "It has no subscription, and has committed no offset.",
      );
    return [
      el(
        "div.columns",
        {},
        lagIsKnown()
          ? chart("Lag", rate, [
              { label: "messages", tone: "second", points: backlog.points(group) },
            ])
          : card("Lag", el("p.note", {}, "unknown")),
        chart("Messages a second", rate, [
          { label: "read", tone: "first", points: messagesRead.points(group) },
        ]),
      ),
      card(
        "Queues",
        table(queues, [
          ["Topic", ({ topic }) => topicLink(topic)],
          ["Replica group", ({ broker }) => broker],
          ["Queue", ({ queue }) => queue, "number"],
          ["Committed", ({ committed }) => count(committed), "number"],
          ["End", ({ end }) => count(end), "number"],
          ["Lag", ({ lag }) => count(lag), "number"],
          [
            "Oldest has waited",
            ({ waitingSinceMs: since }) => (since ? age(Date.now() - since) : "–"),
            "number",
          ],
        ]),
      ),
    ];
  };
  const draw = () => {
    const topics = [...new Set(feed.value?.map((queue) => queue.topic))].sort(
      (a, b) => Number(a.startsWith("%")) - Number(b.startsWith("%")),
    );
    const reset = () =>
      resetOffsets(group, topics, () => [feed, consumers].forEach((each) => each.refresh()));
    const clients = consumers.value?.find(({ name }) => name === group)?.clients ?? 0;
    return [
      heading(group, presence(clients), topics.length > 0 && button("Reset offsets", reset)),
      fed(feed, drawGroup),
    ];
  };
  return { draw, feeds: [feed] };
}
