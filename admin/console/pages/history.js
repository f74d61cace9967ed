// The last minutes of one figure. They are kept in this page alone.

/** @typedef {{at: number, value: number}} Point */

export const WINDOW_MS = 300000;

/** Series by name. One that has only ever been zero takes no room, as most topics' are. */
export class History {
  /** @type {number[]} */
  #times = [];
  /** @type {Map<string, number[]>} Each ends at the last of the times. */
  #series = new Map();

  /** @param {Map<string, number>} values a missing name counts as zero */
  add(values) {
    const now = Date.now();
    this.#times = [...this.#times.filter((at) => at > now - WINDOW_MS), now];
    for (const [name, value] of values) {
      if (value && !this.#series.has(name)) this.#series.set(name, []);
    }
    for (const [name, series] of this.#series) {
      series.push(values.get(name) ?? 0);
      series.splice(0, series.length - this.#times.length);
      if (!series.some(Boolean)) this.#series.delete(name);
    }
  }

  /** @param {string} name */
  last(name) {
    return this.#series.get(name)?.at(-1) ?? 0;
  }

  /**
   * @param {string} name
   * @returns {Point[]}
   */
  points(name) {
    const series = this.#series.get(name) ?? [];
    const missing = this.#times.length - series.length;
    return this.#times.map((at, i) => ({ at, value: series[i - missing] ?? 0 }));
  }
}
