// Dialogs: one that shows something, and one that asks before a change.

import { post, textOf } from "./api.js";
import { el, valuesOf } from "./dom.js";
import { button, problem } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} kind
 * @param {string} title
 * @param {HTMLElement} content
 */
export function open(kind, title, content) {
  const dialog = /** @type {HTMLDialogElement} */ (
    el(`dialog.${kind}`, { "aria-label": title }, el("h2", {}, title), content)
  );
  dialog.onclose = () => dialog.remove();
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
  const dialog = open("narrow", title, el("div", {}, ...content, el("footer", {}, close)));
  addEventListener("hashchange", () => dialog.close(), { once: true });
}

/** The requests of one confirmed action, which the user may try to cancel. */
class Work {
  cancelled = false;
  #ticket = "";

  /** @param {(text: string) => void} tell shows how far it has come */
  constructor(tell) {
    this.tell = tell;
  }

  /**
   * @template {keyof import("./api.js").Answers} Name
   * @param {Name} name
   * @param {Record<string, string>} values
   */
  async post(name, values) {
    if (this.cancelled) throw new Error("stopped; what was done before stays done");
    this.#ticket = crypto.getRandomValues(new Uint32Array(4)).join("-");
    return post(name, values, this.#ticket);
  }

  /** Resolves to whether the request under way has been kept from changing anything. */
  async cancel() {
    this.cancelled = true;
    return (await post("cancel", {}, this.#ticket).catch(() => undefined))?.cancelled ?? false;
  }
}

/**
 * Stays open, with the cause, if the action fails. It also stays if Cancel comes too late, so that a
 * change never goes on behind a closed dialog.
 * @param {string} title
 * @param {Child[]} content
 * @param {string} verb
 * @param {(values: Record<string, string>, work: Work) => Promise<void>} action
 * @param {boolean} changes false for an action that only asks, and that heeds work.cancelled
 */
export function ask(title, content, verb, action, changes = true) {
  /** @type {Work | undefined} */
  let work;
  const outcome = el("div");
  /** @param {string} text */
  const tell = (text) => outcome.replaceChildren(el("p.loading", {}, text));
  async function cancel() {
    const running = work;
    if (!running) return dialog.close();
    if (running.cancelled) return;
    tell("Cancelling…");
    const stopped = running.cancel();
    if (!changes || (await stopped)) dialog.close();
    else if (work === running) tell("It is too late to cancel. Waiting for the outcome…");
  }
  const submit = el("button.primary", { type: "submit" }, verb);
  const footer = el("footer", {}, button("Cancel", cancel), submit);
  const form = /** @type {HTMLFormElement} */ (el("form", {}, ...content, outcome, footer));
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.toggleAttribute("disabled", true);
    tell("Working…");
    work = new Work(tell);
    try {
      await action(valuesOf(form), work);
      dialog.close();
      if (changes && work.cancelled)
        show(title, el("p", {}, "It was too late to cancel: this is done."));
    } catch (error) {
      outcome.replaceChildren(problem(textOf(error)));
    }
    work = undefined;
    submit.toggleAttribute("disabled", false);
  };
  const dialog = open("narrow", title, form);
  dialog.oncancel = (event) => {
    event.preventDefault();
    cancel();
  };
  addEventListener("hashchange", () => work || dialog.close(), { once: true });
}
