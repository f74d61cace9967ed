// The transactions that have no outcome, and giving them one.

import { addressWith } from "./address.js";
import { get } from "./api.js";
import { ask } from "./dialog.js";
import { el } from "./dom.js";
import { Feed } from "./feed.js";
import { age, count } from "./format.js";
import { numberColumn, table, textColumn } from "./table.js";
import { badge, button, empty, fed, heading, topicLink } from "./widgets.js";

/** @typedef {import("./api.js").Transaction} Transaction */

const FINAL = "Do this only if you know what the producer's own transaction did: it is final.";
const SETTLEMENTS = [
  { how: "check", verb: "Check", effect: "A connected producer of its group is asked again." },
  { how: "commit", verb: "Commit", effect: `Consumers get its message. ${FINAL}` },
  { how: "roll-back", verb: "Roll back", effect: `Its message is dropped. ${FINAL}` },
];

/**
 * @param {Transaction} transaction
 * @param {() => void} changed
 */
const drawActions = ({ message }, changed) =>
  el(
    "div.controls",
    {},
    SETTLEMENTS.map(({ how, verb, effect }) =>
      button(verb, () =>
        ask(
          `${verb} a transaction`,
          [el("p", {}, el("b", {}, message.id)), el("p", {}, effect)],
          verb,
          async (_, work) => {
            await work.post("settle", { id: message.offsetId, how });
            changed();
          },
        ),
      ),
    ),
  );

/** @returns {import("./widgets.js").View} */
export function transactionsView() {
  const feed = new Feed(() => get("transactions"), 5000);
  /** @type {import("./table.js").Column<Transaction>[]} */
  const columns = [
    textColumn(
      "Id",
      ({ message }) => message.id,
      ({ message }) => el("a", { href: addressWith({ open: message.offsetId }) }, message.id),
    ),
    {
      title: "State",
      by: ({ state }) => state,
      cell: ({ state }) => badge(state === "undecided" ? "plain" : "bad", state),
    },
    textColumn(
      "Topic",
      ({ topic }) => topic,
      ({ topic }) => topicLink(topic),
    ),
    textColumn("Producer group", ({ producerGroup }) => producerGroup),
    numberColumn("For", ({ message }) => Date.now() - message.storedMs, age),
    numberColumn(
      "Checks",
      ({ checks }) => checks ?? -1,
      (checks) => (checks < 0 ? "–" : count(checks)),
    ),
    { title: "Settle", cell: (row) => drawActions(row, () => feed.refresh()) },
  ];
  /** @param {import("./api.js").Answers["transactions"]} answer */
  const draw = ({ undecided, givenUp, oldest }) => {
    if (!oldest.length) return empty("No open transactions", "None is undecided or given up.");
    const cut =
      undecided + givenUp > oldest.length ? ` These are the oldest ${oldest.length}.` : "";
    return [
      el("p.note", {}, `${count(undecided)} undecided, ${count(givenUp)} given up.${cut}`),
      table(oldest, columns),
    ];
  };
  return {
    draw: () => [heading("Transactions"), el("section.card", {}, fed(feed, draw))],
    feeds: [feed],
  };
}
