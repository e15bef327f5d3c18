// What the user has typed or chosen but not sent, kept in the browser so that a reload loses nothing.

const PREFIX = "smolforge:";
const unsaved = new Map(); // what storage refused, because it is full or switched off

export function recall(name, otherwise = null) {
  if (unsaved.has(name)) return unsaved.get(name) ?? otherwise;
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

/** An empty value is forgotten. */
export function keep(name, value) {
  const isEmpty = value == null || value.length === 0;
  try {
    if (isEmpty) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, JSON.stringify(value));
    unsaved.delete(name);
  } catch {
    unsaved.set(name, isEmpty ? null : value);
  }
}

/** Ties a text field to a draft. */
export function drafted(name, field) {
  field.value = recall(name, "");
  field.addEventListener("input", () => keep(name, field.value));
  return field;
}

/** Sets a field as if the user had typed it. */
export function type(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

addEventListener("beforeunload", (event) => {
  if ([...unsaved.values()].some((value) => value !== null)) event.preventDefault();
});
