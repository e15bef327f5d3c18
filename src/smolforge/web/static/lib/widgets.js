// The small parts that every view is made of.

import { fill, h, uniqueId } from "./dom.js";
import { icon } from "./icons.js";
import { ago, plain } from "./words.js";

export const pill = ({ label, tone, icon: name }) => h(`span.pill.${tone}`, name && icon(name), label);
export const link = (href, ...children) => h("a.button", { href }, children);
export const output = (text, style = "tail") => h(`pre.output.${style}`, { tabindex: 0 }, plain(text) || "(no output)");
export const loading = (text = "Loading") => h("p.loading", { role: "status" }, icon("spinner"), text);
export const submit = (label, style = "primary") => h(`button.button.${style}`, { type: "submit" }, label);

export function when(time) {
  const date = new Date(time * 1000);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, ago(time));
}

export function empty(name, title, text, ...actions) {
  return h("div.empty", h("span.empty-icon", icon(name)), h("h2", title), text && h("p", text), actions);
}

export function failure(error, retry) {
  const title = error.code === "not_found" ? "Not found" : "This could not be loaded";
  return h("div", { role: "alert" }, empty("alert", title, error.message, retry && button("Try again", retry)));
}

export function callout(tone, name, ...children) {
  return h(`div.callout.${tone}`, icon(name), h("div", children));
}

export function card(title, ...children) {
  return h("section.card", h("h2.card-title", title), h("div.card-body", children));
}

export function pageHead(title, text, ...actions) {
  return h("header.page-head", h("div", h("h1", title), h("p.muted", text)), actions);
}

/** Pairs of a term and its value. Those without a value are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

/** A row that opens. Its body is built when it is first shown. */
export function fold(summary, body, { open = false, style = "" } = {}) {
  const inside = h("div.fold-body", open && body());
  const ontoggle = () => inside.firstChild || fill(inside, body());
  return h(`details.fold.${style}`, { open, ontoggle }, h("summary", summary, icon("chevron")), inside);
}

export function field(label, control, hint) {
  control.id ||= uniqueId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("p.hint", { id: `${control.id}-hint` }, hint);
  return h("div.field", h("label", { for: control.id }, label), control, help);
}

export function checkbox(label, attributes) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), label);
}

/** Choices are `[value, label, disabled]`. */
export function select(choices, attributes) {
  return h(
    "select",
    attributes,
    choices.map(([value, label, disabled]) => h("option", { value, disabled }, label)),
  );
}

export function searchBox(label, attributes) {
  const input = h("input", { type: "search", "aria-label": label, placeholder: label, ...attributes });
  return { input, element: h("div.search", icon("search"), input) };
}

/** Radio buttons drawn as one control. Choices are `[value, label, icon]`; with an icon the label is not shown. */
export function segmented(label, choices, chosen, choose) {
  const name = uniqueId();
  const option = ([value, text, picture]) =>
    h(
      "label",
      { title: picture && text },
      h("input", { type: "radio", name, "aria-label": text, checked: value === chosen, onchange: () => choose(value) }),
      h("span", picture ? icon(picture) : text),
    );
  return h("div.segmented", { role: "radiogroup", "aria-label": label }, choices.map(option));
}

/** A button that is busy while `act` runs, and reports its failure. */
export function button(label, act, { style = "", icon: name, ...attributes } = {}) {
  const onclick = () => busy(element, act, (error) => toast(error.message, "bad"));
  const element = h(`button.button.${style}`, { type: "button", onclick, ...attributes }, name && icon(name), label);
  return element;
}

export function iconButton(name, label, act, attributes) {
  return button("", act, { style: "quiet.square", icon: name, "aria-label": label, title: label, ...attributes });
}

/** A form that Ctrl+Enter sends too. If `act` fails, it says why above its `.actions`, and keeps what was typed. */
export function form(style, act, ...children) {
  const problem = h("div.problem", { role: "alert" });
  function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    busy(event.submitter ?? element.querySelector("[type=submit]"), act, (error) => {
      fill(problem, callout("bad", "alert", error.message)).scrollIntoView({ block: "nearest" });
    });
  }
  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    element.requestSubmit();
  }
  const element = h(`form.${style}`, { onsubmit, onkeydown }, children);
  element.insertBefore(problem, element.querySelector(":scope > .actions"));
  return element;
}

export function menu(label, ...items) {
  const summary = h("summary.button.square", { "aria-label": label, title: label, "data-key": "menu" }, icon("more"));
  const close = () => (element.open = false);
  const closeAndReturn = () => [close(), summary.focus()];
  const element = h(
    "details.menu",
    {
      onkeydown: (event) => event.key === "Escape" && closeAndReturn(),
      onfocusout: ({ relatedTarget }) => relatedTarget && !element.contains(relatedTarget) && close(),
    },
    summary,
    h("div.menu-items", { onclick: closeAndReturn }, items),
  );
  return element;
}

export function toast(text, tone = "good") {
  const dismiss = () => element.remove();
  const element = h(
    "div.toast",
    icon(tone === "bad" ? "alert" : "check", tone),
    h("span", text),
    iconButton("cross", "Dismiss", dismiss),
  );
  document.querySelector(".toasts").append(element);
  setTimeout(dismiss, tone === "bad" ? 20_000 : 5000);
}

async function busy(control, act, report) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await act();
  } catch (error) {
    report(error);
    if (error.code === undefined) throw error; // not the server's refusal, but a bug
  } finally {
    control.ariaBusy = null;
  }
}
