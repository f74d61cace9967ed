// Builds the page from elements and text nodes. No string is ever read as markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Array<Leaf | Leaf[]>} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "line", "rect"]);
const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onsubmit"]);

/**
 * @param {string} selector a tag with its classes, such as "span.badge.good"
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const space = `http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`;
  const element = /** @type {HTMLElement} */ (document.createElementNS(space, tag));
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat(2)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child));
  }
  return element;
}

/**
 * Makes what is shown equal to what is wanted. Unchanged nodes stay, and with them the focus, the
 * selection and what has been typed. Elements with different data-key are never reused.
 * @param {ChildNode} shown
 * @param {ChildNode} wanted
 */
export function patch(shown, wanted) {
  if (shown instanceof Text && wanted instanceof Text) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
  } else if (
    shown instanceof Element &&
    wanted instanceof Element &&
    shown.tagName === wanted.tagName &&
    shown.getAttribute("data-key") === wanted.getAttribute("data-key")
  ) {
    patchAttributes(shown, wanted);
    patchChildren(shown, wanted);
  } else {
    shown.replaceWith(wanted);
  }
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function patchAttributes(shown, wanted) {
  // Once a field has been used, its attributes no longer set what it shows.
  if (shown instanceof HTMLInputElement && wanted instanceof HTMLInputElement) {
    if (shown.defaultValue !== wanted.defaultValue) shown.value = wanted.value;
    if (shown.defaultChecked !== wanted.defaultChecked) shown.checked = wanted.checked;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLElement && wanted instanceof HTMLElement) {
    for (const name of HANDLERS) Object.assign(shown, { [name]: wanted[name] });
  }
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function patchChildren(shown, wanted) {
  const old = [...shown.childNodes];
  const fresh = [...wanted.childNodes];
  fresh.forEach((child, i) => (i < old.length ? patch(old[i], child) : shown.append(child)));
  for (const child of old.slice(fresh.length)) child.remove();
}

/**
 * The filled-in fields of a form, without spaces at their ends.
 * @param {HTMLFormElement} form
 * @returns {Record<string, string>}
 */
export function valuesOf(form) {
  const entries = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}
