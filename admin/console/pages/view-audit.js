// The newest administrative changes, and refusals of them.

import { get } from "./api.js";
import { el } from "./dom.js";
import { Feed } from "./feed.js";
import { moment, plural } from "./format.js";
import { table, textColumn } from "./table.js";
import { badge, empty, fed, heading } from "./widgets.js";

/** @typedef {import("./api.js").Answers["audit"][number]} Row */

const TONES = /** @type {const} */ ({
  done: "good",
  refused: "bad",
  failed: "bad",
  unknown: "warn",
});

/** @param {Row} row */
function who({ entry }) {
  const account = entry.account ?? "no account";
  return entry.arguments.onBehalfOf ? `${account}, for ${entry.arguments.onBehalfOf}` : account;
}

/** @param {Row} row */
const drawDetails = ({ entry, lines }) =>
  [
    ...lines,
    entry.why,
    entry.omitted && `and ${plural(entry.omitted, "more change")}`,
    entry.others && `and ${plural(entry.others, "refusal")} just before it`,
  ].map((line) => (line ? el("div", {}, line) : null));

/** @returns {import("./widgets.js").View} */
export function auditView() {
  const feed = new Feed(() => get("audit"), 5000);
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = [
    { title: "Time", by: ({ entry }) => entry.timeMs, cell: ({ entry }) => moment(entry.timeMs) },
    textColumn("Who", who),
    textColumn("From", ({ entry }) => entry.from.replace(/:\d+$/, "")),
    textColumn("Operation", ({ entry }) => entry.operation),
    {
      title: "Outcome",
      kind: "name",
      by: ({ entry }) => entry.outcome,
      cell: ({ entry }) => badge(TONES[entry.outcome], entry.outcome),
    },
    { title: "Details", kind: "name", cell: drawDetails },
  ];
  /** @param {Row[]} rows */
  const draw = (rows) =>
    rows.length
      ? [
          el("p.note", {}, "The newest first. “gantry audit” searches them all."),
          table(rows, columns),
        ]
      : empty("Nothing has been changed", "Each administrative change will be listed here.");
  return {
    draw: () => [heading("Audit"), el("section.card", {}, fed(feed, draw))],
    feeds: [feed],
  };
}
