// One run: its heading, and a tab for each way of looking at it.

import { fill, h, isTyping, region } from "../lib/dom.js";
import { keep } from "../lib/drafts.js";
import { icon } from "../lib/icons.js";
import { go, href, titled } from "../lib/router.js";
import { button, callout, failure, loading, pill, when } from "../lib/widgets.js";
import { baseName, firstLine, isBusy, stateOf, visible } from "../lib/words.js";
import { activityTab } from "./activity.js";
import { permissionsTab } from "./permissions.js";
import { reviewTab } from "./review.js";
import { tryTab } from "./try.js";
import { Watch } from "./watch.js";

const TABS = new Map([
  ["review", ["Review", "eye", reviewTab]],
  ["activity", ["Activity", "pulse", activityTab]],
  ["permissions", ["Permissions", "shield", permissionsTab]],
  ["try", ["Try it", "terminal", tryTab]],
]);

export function runPage(visit) {
  const [, id = ""] = visit.path;
  const watch = new Watch(id, visit.signal);
  const [head, tabs, panel] = [
    h("header.run-head"),
    h("nav.tabs", { "aria-label": "Views of this run" }),
    h("div.panel"),
  ];
  const built = new Map();
  let [, , asked] = visit.path;
  let shown;

  const showHead = region(head, (status) => heading(status, watch));
  const showTabs = region(tabs, (current, busy) =>
    [...TABS].map(([name, [label, picture]]) =>
      h(
        "a",
        { href: href("runs", id, name), "aria-current": name === current ? "page" : null, "data-key": name },
        icon(picture),
        name === "review" && busy ? "Changes" : label,
      ),
    ),
  );

  function show() {
    if (!watch.run) return fill(panel, watch.problems.run ? failure(watch.problems.run, watch.reload) : loading());
    const { run, state, request, dir, created, applied, discarded, error, started } = watch.run;
    // With no tab in the address the page follows the run, but never away from somebody who is typing.
    const fitting = shown && isTyping() && document.activeElement.value ? shown : watch.result ? "review" : "activity";
    const name = TABS.has(asked) ? asked : fitting;
    titled.tell(firstLine(request, 60));
    showHead({ run, state, title: firstLine(request), dir, created, applied, discarded, error, started });
    showTabs(name, isBusy(watch.run));
    if (name === shown) return;
    if (!built.size) fill(panel);
    if (!built.has(name)) built.set(name, panel.appendChild(TABS.get(name)[2](watch, visit.signal)));
    for (const [each, element] of built) element.hidden = each !== name;
    if (shown) scrollTo(0, 0);
    shown = name;
  }

  visit.stay = ([section, run, tab]) => {
    if (section !== "runs" || run !== id) return false;
    asked = tab;
    show();
    return true;
  };
  watch.on(["run"], show);
  return h("div.page.wide", head, tabs, panel);
}

function heading(status, watch) {
  function reuse() {
    keep("task:request", watch.run.request);
    go("");
  }
  const action = isBusy(status)
    ? button("Cancel run", () => watch.cancel(), { icon: "stop", "data-key": "action" })
    : (!status.started || status.discarded) && button("Start over", reuse, { icon: "undo", "data-key": "action" });
  return [
    h("div.row.top", h("h1.grow", status.title), action),
    h(
      "div.row.wrapping",
      h("span", { role: "status" }, pill(stateOf(status))),
      h(
        "span.meta",
        h("span", { title: status.dir }, visible(baseName(status.dir))),
        h("span.mono", status.run),
        when(status.created),
      ),
    ),
    status.error && callout("bad", "alert", h("strong", "The run could not go on. "), status.error),
  ];
}
