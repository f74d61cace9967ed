// Dialogs: one that shows something, and one that asks before a change.

import { textOf } from "./api.js";
import { el, valuesOf } from "./dom.js";
import { button, problem } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} kind
 * @param {string} title
 * @param {HTMLElement} content
 */
function open(kind, title, content) {
  const dialog = /** @type {HTMLDialogElement} */ (
    el(`dialog.${kind}`, { "aria-label": title }, el("h2", {}, title), content)
  );
  dialog.onclose = () => dialog.remove();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
export function show(title, ...content) {
  const close = button("Close", () => dialog.close());
  const dialog = open("wide", title, el("div", {}, ...content, el("footer", {}, close)));
}

/**
 * Stays open, with the cause, if the action fails.
 * @param {string} title
 * @param {Child[]} content
 * @param {string} verb
 * @param {(values: Record<string, string>) => Promise<void>} action
 */
export function ask(title, content, verb, action) {
  const outcome = el("div");
  const submit = el("button.primary", { type: "submit" }, verb);
  const footer = el(
    "footer",
    {},
    button("Cancel", () => dialog.close()),
    submit,
  );
  const form = /** @type {HTMLFormElement} */ (el("form", {}, ...content, outcome, footer));
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.toggleAttribute("disabled", true);
    outcome.replaceChildren(el("p.loading", {}, "Working…"));
    try {
      await action(valuesOf(form));
      dialog.close();
    } catch (error) {
      outcome.replaceChildren(problem(textOf(error)));
    }
    submit.toggleAttribute("disabled", false);
  };
  const dialog = open("narrow", title, form);
}
