// The pieces that several views use.

import { address, amend, param } from "./address.js";
import { el } from "./dom.js";
import { inPlainWords } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{draw: () => Child[], feeds?: {close: () => void}[]}} View */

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
const sentence = (text) =>
  inPlainWords(text).replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));

/** @param {string} text */
export const problem = (text) => el("p.problem", { role: "alert" }, sentence(text));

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
  if (feed.notFound) return el("div.fed", {}, empty("Not found", sentence(feed.error)));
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

/** The test of a name against the filter. */
export function nameFilter() {
  const wanted = param("filter").trim().toLowerCase();
  return (/** @type {string} */ name) => name.toLowerCase().includes(wanted);
}

/** The controls that narrow a list. */
export function filters() {
  /** @param {Event} event */
  const inputOf = (event) => /** @type {HTMLInputElement} */ (event.target);
  const label = "Filter by name";
  const tick = el("input", {
    type: "checkbox",
    checked: Boolean(param("builtIn")),
    onchange: (event) => amend({ builtIn: inputOf(event).checked ? "yes" : "", page: "" }),
  });
  const text = el("input", {
    type: "search",
    name: "filter",
    value: param("filter"),
    placeholder: label,
    "aria-label": label,
    oninput: (event) => amend({ filter: inputOf(event).value, page: "" }),
  });
  return [el("label.tick", {}, tick, "Built-in"), text];
}
