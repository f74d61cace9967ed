// Answers that are kept fresh for as long as the page shows them.

import { textOf } from "./api.js";

export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event("change"));

/** @template T */
export class Feed {
  /** @type {T | undefined} The last answer, which outlasts a failure. */
  value;
  error = "";
  #timer = 0;
  #asking = false;
  #again = false;
  #closed = false;

  /**
   * @param {() => Promise<T>} ask
   * @param {number} periodMs 0 to ask only once
   */
  constructor(ask, periodMs) {
    this.ask = ask;
    this.periodMs = periodMs;
    this.refresh();
  }

  async refresh() {
    this.#again = this.#asking;
    if (this.#asking || this.#closed) return;
    clearTimeout(this.#timer);
    this.#asking = true;
    try {
      this.value = await this.ask();
      this.error = "";
    } catch (error) {
      this.error = textOf(error);
    }
    this.#asking = false;
    if (this.#again || this.periodMs) {
      this.#timer = setTimeout(() => this.refresh(), this.#again ? 0 : this.periodMs);
    }
    redraw();
  }

  close() {
    this.#closed = true;
  }
}
