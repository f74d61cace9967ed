// The address holds all that a view shows, so that Back, a reload and a copied link give it again.

import { redraw } from "./feed.js";

/** @typedef {Record<string, string>} Query */

/** These change how a view is drawn, and not what it asks for. */
const PRESENTATION = /^(filter|builtIn|open|body|trace|\w*[sS]ort|\w*[pP]age)$/;

export function here() {
  const [view, ...rest] = location.hash.slice("#/".length).split("?");
  return { view, query: Object.fromEntries(new URLSearchParams(rest.join("?"))) };
}

/** @param {string} name */
export const param = (name) => here().query[name] ?? "";

/**
 * @param {string} view
 * @param {Query} query empty values are left out
 */
export function address(view, query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${view}${text && "?"}${text}`;
}

/** @param {Query} changes */
export const addressWith = (changes) => address(here().view, { ...here().query, ...changes });

/** The part of the query that says what the view asks for. */
export const subject = () =>
  Object.fromEntries(Object.entries(here().query).filter(([name]) => !PRESENTATION.test(name)));

/**
 * Changes the presentation with no step in the history, as typing should not make one.
 * @param {Query} changes
 */
export function amend(changes) {
  history.replaceState(null, "", addressWith(changes));
  redraw();
}
