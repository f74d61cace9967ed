// Numbers and times, as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
export const rate = (value) =>
  COMPACT.format(value < 10 ? Number(value.toFixed(1)) : Math.round(value));

/**
 * @param {number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

/** @param {number} ms */
export function age(ms) {
  const seconds = Math.max(ms, 0) / 1000;
  if (seconds < 1) return "under 1 s";
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/**
 * Local time, as in 2030-01-31 17:05:09.
 * @param {number} ms
 */
export const moment = (ms) => (ms > 0 ? new Date(ms).toLocaleString("sv") : "–");

/** @param {number} ms */
export const clock = (ms) => new Date(ms).toLocaleTimeString("sv");

/**
 * @template T
 * @param {Iterable<T>} items
 * @param {(item: T) => number} amount
 */
export const total = (items, amount) => [...items].reduce((sum, item) => sum + amount(item), 0);

/**
 * A server's error without the protocol's numbers, which mean nothing to a user.
 * @param {string} text
 */
export const inPlainWords = (text) =>
  text
    .replace(/ refused with code \d+/g, " refused")
    .replace(/ request \d+ within (\d+) ms/g, (_, ms) => ` within ${age(Number(ms))}`)
    .replace(/cannot connect to (\S+): Connection refused/g, "nothing is running at $1");
