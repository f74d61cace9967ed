// Answers that are kept fresh for as long as the page shows them.

import { NotFound, gaps, textOf } from "./api.js";

export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event("change"));

/** @template T */
export class Feed {
  /** @type {T | undefined} The last answer, which outlasts a failure. */
  value;
  error = "";
  notFound = false;
  #askedAt = 0;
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
    this.#askedAt = performance.now();
    try {
      this.value = await this.ask();
      this.error = "";
      this.notFound = false;
    } catch (error) {
      this.error = textOf(error);
      this.notFound = error instanceof NotFound;
      if (this.notFound) this.value = undefined;
    }
    this.#asking = false;
    if (this.#again || this.periodMs) {
      this.#timer = setTimeout(() => this.refresh(), this.#again ? 0 : this.periodMs);
    }
    redraw();
  }

  /** What the last answer lacks, or "". */
  get gap() {
    return gaps.get(Object(this.value)) ?? "";
  }

  /** How long the question under way has gone unanswered. */
  get waitedMs() {
    return this.#asking ? performance.now() - this.#askedAt : 0;
  }

  close() {
    this.#closed = true;
  }
}
