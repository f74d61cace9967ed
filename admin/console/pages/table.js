// Tables that sort and page by the address.

import { addressWith, param } from "./address.js";
import { el } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [kind] its classes
 * @property {(row: T) => string | number} [by] what it sorts by, if it does
 */

const PAGE_ROWS = 50;
const NAMES = new Intl.Collator("en", { numeric: true });

/**
 * @template T
 * @param {string} title
 * @param {(row: T) => string} by
 * @param {(row: T) => Child} cell
 * @returns {Column<T>}
 */
export const textColumn = (title, by, cell = by) => ({ title, by, cell, kind: "name" });

/**
 * @template T
 * @param {string} title
 * @param {(row: T) => number} by
 * @param {(value: number, row: T) => Child} show
 * @returns {Column<T>}
 */
export const numberColumn = (title, by, show = count) => ({
  title,
  by,
  cell: (row) => show(by(row), row),
  kind: "number",
});

/** @param {{title: string}} column */
const nameOf = ({ title }) => title.toLowerCase().replace(/\W+/g, "_");

/**
 * @template T
 * @param {T[]} rows
 * @param {Column<T>[]} columns
 * @param {string} sort a column's name, after "-" for a falling order
 */
function sorted(rows, columns, sort) {
  const by = columns.find((column) => nameOf(column) === sort.replace(/^-/, ""))?.by;
  if (!by) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  return rows
    .map((row) => ({ row, key: by(row) }))
    .sort(({ key: a }, { key: b }) =>
      typeof a === "number" ? sign * (a - Number(b)) : sign * NAMES.compare(a, String(b)),
    )
    .map(({ row }) => row);
}

/**
 * @param {string} summary
 * @param {[text: string, href: string | false | undefined][]} links
 */
export const pager = (summary, links) =>
  el(
    "div.pager",
    {},
    el("span.note", {}, summary),
    links.map(([text, href]) => href && el("a.button", { href }, text)),
  );

/**
 * @template T
 * @param {T[]} rows in the order that holds until the user chooses one
 * @param {Column<T>[]} columns
 * @param {string} name tells it from the view's other table in the address
 */
export function table(rows, columns, name = "") {
  const [sortKey, pageKey] = name ? [`${name}Sort`, `${name}Page`] : ["sort", "page"];
  const sort = param(sortKey);
  const pages = Math.ceil(rows.length / PAGE_ROWS);
  const page = Math.max(Math.min(parseInt(param(pageKey)) || 1, pages), 1);
  const first = (page - 1) * PAGE_ROWS;
  const shown = sorted(rows, columns, sort).slice(first, first + PAGE_ROWS);

  const head = columns.map((column) => {
    const { title, kind = "text", by } = column;
    const [rising, falling] = [nameOf(column), `-${nameOf(column)}`];
    // People look for the largest figure, and for the first name.
    const [usual, other] = kind === "number" ? [falling, rising] : [rising, falling];
    const href = addressWith({ [sortKey]: sort === usual ? other : usual, [pageKey]: "" });
    const order = (sort === rising && "ascending") || (sort === falling && "descending");
    const label = by ? el("a", { href }, title) : title;
    return el(`th.${kind}`, { scope: "col", "aria-sort": order }, label);
  });
  const body = shown.map((row) =>
    el(
      "tr",
      {},
      columns.map(({ title, cell, kind = "text" }) =>
        el(`td.${kind}`, { "data-title": title }, el("div", {}, cell(row))),
      ),
    ),
  );
  /** @param {number} to */
  const turn = (to) => to !== page && to > 0 && to <= pages && addressWith({ [pageKey]: `${to}` });
  return el(
    "div.table",
    {},
    el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body)),
    pages > 1 &&
      pager(`${count(first + 1)} to ${count(first + shown.length)} of ${count(rows.length)}`, [
        ["First", page > 2 && turn(1)],
        ["Previous", turn(page - 1)],
        ["Next", turn(page + 1)],
        ["Last", page < pages - 1 && turn(pages)],
      ]),
  );
}
