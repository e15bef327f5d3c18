// Builds elements. Every string becomes a text node or an attribute's value, so nothing is ever read as markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "selected", "indeterminate"]);

/** `h("a.button", { href, onclick }, "text", child)`. The attributes are optional, and empty children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return furnish(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return furnish(document.createElementNS(SVG, tag), classes, rest);
}

/** Replaces the children. Focus returns to the element with the same `data-key`. */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren();
  append(parent, children);
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return parent;
}

/** A function that fills `parent` with `draw(...data)`, unless the data is as it was the last time. */
export function region(parent, draw) {
  let drawn;
  return (...data) => {
    const now = JSON.stringify(data);
    if (now !== drawn) fill(parent, draw(...data));
    drawn = now;
  };
}

/** A function that shows a list in `parent`, and leaves the elements of unchanged items alone. */
export function listing(parent, draw) {
  let known = new Map();
  return (items) => {
    const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
    const next = new Map();
    for (const item of items) {
      const json = JSON.stringify(item);
      next.set(json, known.get(json) ?? draw(item));
    }
    for (const [json, element] of known) if (!next.has(json)) element.remove();
    let cursor = parent.firstChild;
    for (const element of next.values()) {
      if (element === cursor) cursor = cursor.nextSibling;
      else parent.insertBefore(element, cursor);
    }
    known = next;
    if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  };
}

export function isTyping() {
  return document.activeElement.matches("textarea, select, input:not([type=checkbox], [type=radio])");
}

let serial = 0;

export function uniqueId() {
  return `id-${++serial}`;
}

function furnish(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  append(element, rest);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) element[name] = value;
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

function append(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) append(parent, child);
    else if (child) parent.append(child);
  }
}
