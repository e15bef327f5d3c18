// What surrounds every view: navigation, the latest runs, the theme and the state of the connection.

import { send } from "../lib/api.js";
import { fill, h, isTyping, region } from "../lib/dom.js";
import { keep, recall } from "../lib/drafts.js";
import { isDisconnected, news } from "../lib/feed.js";
import { every } from "../lib/flow.js";
import { icon } from "../lib/icons.js";
import { here, href, jump, moved, titled } from "../lib/router.js";
import { latestRuns, runsChanged } from "../lib/runs.js";
import { button, iconButton, segmented } from "../lib/widgets.js";
import { ago, isBusy } from "../lib/words.js";
import { runList } from "./run-list.js";

const SECTIONS = [
  ["", "New task", "plus"],
  ["history", "History", "clock"],
  ["plans", "Plans", "list"],
  ["memory", "Memory", "memory"],
];
const THEMES = [
  ["system", "System theme", "screen"],
  ["light", "Light theme", "sun"],
  ["dark", "Dark theme", "moon"],
];
const SHORTCUTS = new Map([
  ["n", ""],
  ["/", "history"],
]);
const RECENT = 12;

export const brand = () => [h("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 }), "smolforge"];

export function shell(server, main) {
  const toggle = iconButton("menu", "Menu", () => setOpen(toggle.ariaExpanded !== "true"), { "aria-expanded": false });
  const side = h(
    "aside.side",
    { "aria-label": "Navigation", onclick: ({ target }) => target.closest("a") && setOpen(false) },
    h("a.brand", { href: "#/" }, brand()),
    h(
      "nav.sections",
      { "aria-label": "Sections" },
      SECTIONS.map(([path, label, name]) => h("a", { href: href(path) }, icon(name), label)),
    ),
    latest(),
    h(
      "div.side-foot",
      segmented("Theme", THEMES, recall("theme", "system"), setTheme),
      button("Sign out", signOut, { style: "quiet.small", title: `smolforge ${server.version}` }),
    ),
  );
  function setOpen(isOpen) {
    toggle.ariaExpanded = String(isOpen);
    side.classList.toggle("open", isOpen);
  }
  function markCurrent() {
    const [section, run] = here();
    const current = section === "runs" ? href(section, run) : href(section);
    for (const each of side.querySelectorAll("nav a")) each.ariaCurrent = each.hash === current ? "page" : null;
  }
  moved.listen(markCurrent);
  moved.listen(() => setOpen(false));
  runsChanged.listen(markCurrent);
  followTitle();
  listen();
  return [
    h("button.button.skip", { onclick: () => main.focus() }, "Skip to the content"),
    h("header.topbar", toggle, h("a.brand", { href: "#/" }, brand())),
    side,
    h("div.stage", connection(), main),
    h("div.toasts", { "aria-live": "polite" }),
  ];
}

function latest() {
  const groups = [
    ["In progress", isBusy, Infinity],
    ["Recent", (status) => !isBusy(status), RECENT],
  ];
  const none = h("p.hint", { hidden: true }, "Your runs will be listed here.");
  const parts = groups.map(([title, belongs, most]) => {
    const list = runList({ compact: true });
    const element = h("div", { hidden: true }, h("h2.eyebrow", title), list.element);
    runsChanged.listen(() => {
      const runs = (latestRuns() ?? []).filter(belongs).slice(0, most);
      element.hidden = !runs.length;
      none.hidden = latestRuns()?.length !== 0;
      list.show(runs);
    });
    return element;
  });
  return h("nav.latest", { "aria-label": "Latest runs" }, parts, none);
}

function connection() {
  const element = h("div.connection", { role: "status" });
  const show = region(
    element,
    (isDown) => isDown && [icon("spinner"), "Disconnected from the server. Reconnecting; what you typed is kept."],
  );
  news.listen(() => show(isDisconnected()));
  return element;
}

/** A tab in the background shows how many runs wait for an answer. */
function followTitle() {
  let title = "";
  function show() {
    const asking = (latestRuns() ?? []).filter((status) => status.question).length;
    document.title = `${asking ? `(${asking}) ` : ""}${title && `${title} · `}smolforge`;
  }
  titled.listen((text) => {
    title = text;
    show();
  });
  runsChanged.listen(show);
}

function listen() {
  addEventListener("keydown", (event) => {
    const isFree = !(event.ctrlKey || event.metaKey || event.altKey || isTyping() || document.querySelector("dialog"));
    if (!isFree || !SHORTCUTS.has(event.key)) return;
    event.preventDefault();
    jump(SHORTCUTS.get(event.key));
    document.querySelector("[data-autofocus]")?.focus();
  });
  addEventListener("click", ({ target }) => {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  });
  every(30_000, () => {
    for (const time of document.querySelectorAll("time")) fill(time, ago(Date.parse(time.dateTime) / 1000));
  });
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  keep("theme", theme);
}

async function signOut() {
  await send("DELETE", "/session");
  location.reload();
}
