// Line charts of the last minutes.

import { el } from "./dom.js";
import { age, bytes, rate } from "./format.js";
import { WINDOW_MS } from "./history.js";
import { messagesIn, messagesOut } from "./traffic.js";

/** @typedef {import("./history.js").Point} Point */
/** @typedef {{label: string, tone: string, points: Point[]}} Line */

const SHORTEST_SPAN_MS = 20000;

/** @param {Point[]} points */
function spanOf(points) {
  const seen = (points.at(-1)?.at ?? 0) - (points[0]?.at ?? 0);
  return Math.min(Math.max(seen, SHORTEST_SPAN_MS), WINDOW_MS);
}

/**
 * A round number at or above the highest point.
 * @param {Line[]} lines
 * @param {number} kilo 1024 where the labels count in that
 */
function ceilingOf(lines, kilo = 1000) {
  const highest = Math.max(2, ...lines.flatMap((line) => line.points.map((point) => point.value)));
  const prefix = kilo ** Math.floor(Math.log(highest) / Math.log(kilo));
  const unit = prefix * 10 ** Math.floor(Math.log10(highest / prefix));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= highest) ?? 10);
}

/**
 * @param {Line} line
 * @param {number} ceiling
 */
function draw({ points, tone }, ceiling) {
  if (points.length < 2) return [];
  const span = spanOf(points);
  const end = points[points.length - 1].at;
  const places = points.map(({ at, value }) =>
    [100 - ((end - at) * 100) / span, 100 - (value * 100) / ceiling].map((n) => n.toFixed(2)),
  );
  const outline = `M${places.join("L")}`;
  return [
    el(`path.area.${tone}`, { d: `${outline}V100H${places[0][0]}Z` }),
    el(`path.line.${tone}`, { d: outline }),
  ];
}

const CANVAS = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/**
 * @param {string} tone
 * @param {Point[]} points
 */
export function sparkline(tone, points) {
  const line = { label: "", tone, points };
  return el("svg.spark", { ...CANVAS, "aria-hidden": "true" }, draw(line, ceilingOf([line])));
}

/**
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {Line[]} lines
 */
export function chart(title, format, lines) {
  const ceiling = ceilingOf(lines, format === bytes ? 1024 : 1000);
  const legend = lines.map(({ label, tone, points }) =>
    el(`span.key.${tone}`, {}, `${label} `, el("b", {}, format(points.at(-1)?.value ?? 0))),
  );
  const grid = [0, 50, 100].map((y) => el("line", { x1: 0, x2: 100, y1: y, y2: y }));
  return el(
    "section.card",
    {},
    el("header", {}, el("h2", {}, title), el("div.legend", {}, legend)),
    el(
      "div.chart",
      {},
      el(
        "div.y",
        {},
        [ceiling, ceiling / 2, 0].map((value) => el("span", {}, format(value))),
      ),
      el(
        "svg",
        { ...CANVAS, role: "img", "aria-label": title },
        grid,
        lines.flatMap((line) => draw(line, ceiling)),
      ),
      el("div.x", {}, el("span", {}, `${age(spanOf(lines[0].points))} ago`), el("span", {}, "now")),
    ),
  );
}

/** @param {string} topic or ALL */
export const throughputChart = (topic) =>
  chart("Messages a second", rate, [
    { label: "in", tone: "first", points: messagesIn.points(topic) },
    { label: "out", tone: "second", points: messagesOut.points(topic) },
  ]);
