// The pieces that several views use.

import { el } from "./dom.js";
import { redraw } from "./feed.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{draw: () => Child[], feeds?: {close: () => void}[]}} View */

const ROWS_SHOWN = 200;

/**
 * @param {string} view
 * @param {Record<string, string>} query
 */
export const address = (view, query) => `#/${view}?${new URLSearchParams(query)}`;

/** @param {string} name */
export const topicLink = (name) => el("a", { href: address("topic", { name }) }, name);

/** @param {string} name */
export const consumerLink = (name) => el("a", { href: address("consumer", { name }) }, name);

/**
 * @param {string} tone good, warn, bad, lead or plain
 * @param {string} text
 */
export const badge = (tone, text) => el(`span.badge.${tone}`, {}, text);

/**
 * @param {string} text
 * @param {() => void} onclick
 * @param {string} kind
 */
export const button = (text, onclick, kind = "plain") =>
  el(`button.${kind}`, { type: "button", onclick }, text);

/**
 * @param {string} title
 * @param {Child[]} controls
 */
export const heading = (title, ...controls) =>
  el("div.heading", {}, el("h1", {}, title), el("div.controls", {}, ...controls));

/**
 * @param {string} title
 * @param {Child[]} content
 */
export const card = (title, ...content) =>
  el("section.card", {}, el("header", {}, el("h2", {}, title)), ...content);

/**
 * @param {string} label
 * @param {Child} input
 */
export const field = (label, input) => el("label.field", {}, el("span", {}, label), input);

/** @param {string} text the server's words, which start in lower case */
export const problem = (text) =>
  el(
    "p.problem",
    { role: "alert" },
    text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)),
  );

/**
 * @param {string} title
 * @param {string} advice
 * @param {string} [command]
 */
export const empty = (title, advice, command) =>
  el("div.empty", {}, el("h3", {}, title), el("p", {}, advice), command && el("code", {}, command));

/**
 * Draws a feed's answer, or says why there is none.
 * @template T
 * @param {import("./feed.js").Feed<T>} feed
 * @param {(value: T) => Child} draw
 */
export function fed(feed, draw) {
  const waiting = !feed.error && el("p.loading", {}, "Loading…");
  return el(
    "div.fed",
    {},
    el(
      "div",
      {},
      feed.error && problem(feed.error),
      feed.gap && problem(`This is incomplete: ${feed.gap}`),
    ),
    feed.value === undefined ? waiting : draw(feed.value),
  );
}

/**
 * @template T
 * @param {T[]} rows
 * @param {[title: string, cell: (row: T) => Child, kind?: string][]} columns
 */
export function table(rows, columns) {
  const head = columns.map(([title, , kind = "text"]) => el(`th.${kind}`, { scope: "col" }, title));
  const body = rows.slice(0, ROWS_SHOWN).map((row) =>
    el(
      "tr",
      {},
      columns.map(([, cell, kind = "text"]) => el(`td.${kind}`, {}, cell(row))),
    ),
  );
  return el(
    "div.table",
    {},
    el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body)),
    rows.length > ROWS_SHOWN &&
      el("p.note", {}, `The first ${ROWS_SHOWN} of ${count(rows.length)}.`),
  );
}

/** A box that narrows a list by name. */
export class Filter {
  text = "";

  /** @param {string} name */
  passes(name) {
    return name.toLowerCase().includes(this.text.trim().toLowerCase());
  }

  draw() {
    /** @param {Event} event */
    const oninput = (event) => {
      this.text = /** @type {HTMLInputElement} */ (event.target).value;
      redraw();
    };
    const label = "Filter by name";
    return el("input", {
      type: "search",
      name: "filter",
      placeholder: label,
      "aria-label": label,
      oninput,
    });
  }
}
