// All that a run was allowed to touch, and every command that ran.

import { h, region } from "../lib/dom.js";
import { moved } from "../lib/router.js";
import { callout, card, empty, facts, failure, loading, pill } from "../lib/widgets.js";
import { number, visible } from "../lib/words.js";

export function permissionsTab(watch, signal) {
  const element = h("div.stack");
  const show = region(element, (permissions, environment, isStarted, problem) => {
    if (permissions) return report(permissions, environment);
    if (problem) return failure(watch.problems.audit, watch.reload);
    return isStarted
      ? loading()
      : empty("shield", "Nothing has run", "The sandbox is described here once the run has begun.");
  });
  watch.on(["audit", "run"], () =>
    show(watch.audit?.permissions, watch.result?.environment, watch.run.started, watch.problems.audit?.message),
  );
  // Each command changes the list, which is fetched only while somebody looks at it.
  const update = () => element.checkVisibility() && watch.loadAudit();
  watch.on(["events"], update);
  moved.listen(update, signal);
  return element;
}

function report(given, environment) {
  const list = (items, otherwise = "") =>
    items.length
      ? h(
          "ul.chips",
          items.map((item) => h("li", h("code", visible(item)))),
        )
      : otherwise;
  const tools = (wasRefused) =>
    given.outside.filter(({ refused }) => refused === wasRefused).map(({ tool, target }) => `${tool}: ${target}`);
  const pending = given.backend ? "None" : "Reported when the run ends";
  return [
    given.backend === "none" &&
      callout("warn", "alert", "This run had no sandbox. Its commands could do all that you can."),
    given.not_enforced.length > 0 &&
      callout(
        "warn",
        "alert",
        h("strong", "Not enforced, or only in part"),
        h(
          "ul.bullets",
          given.not_enforced.map((gap) => h("li", gap)),
        ),
      ),
    h(
      "div.grid.cards",
      card(
        "Files",
        facts([
          ["Writable", list(given.writable, pending)],
          ["Readable", list(given.readable, pending)],
          ["Hidden", list(given.hidden)],
          ["Model may read", list(given.read_globs, "The whole project")],
          ["Model may change", list(given.write_globs, "The whole project")],
        ]),
      ),
      card(
        "Sandbox and network",
        facts([
          ["Sandbox", given.backend || pending],
          ["Passed over", list(given.passed_over)],
          ["Guarantees that hold", list(given.holds, pending)],
          ["Image", list(given.images)],
          ["Added to the image", list(given.setup.map(({ packages, command }) => command || packages.join(" ")))],
          ["Network", given.network || pending],
          ["Shell", given.shell ? "The model may run commands" : "The model may not run commands"],
          ["Dependencies", environment],
          ["Hosts allowed", list(given.hosts_allowed)],
          ["Hosts reached", list(given.hosts_reached, pending)],
          ["Hosts refused", list([...given.hosts_refused, ...tools(true)], pending)],
          ["Outside the sandbox", list(tools(false), "Nothing")],
        ]),
      ),
    ),
    h(
      "section.card",
      h("h2.card-title", "Commands that ran"),
      given.commands.length ? commands(given.commands) : h("p.card-body.hint", "None."),
    ),
  ];
}

function commands(all) {
  const ending = ({ exit, limit }) => {
    if (limit) return pill({ label: `limit on ${limit}`, tone: "warn" });
    return exit == null ? "–" : pill({ label: `exit ${exit}`, tone: exit ? "bad" : "plain" });
  };
  return h(
    "table.table",
    h(
      "thead",
      h(
        "tr",
        ["Command", "By", "Times", "Ended"].map((title) => h("th", { scope: "col" }, title)),
      ),
    ),
    h(
      "tbody",
      all.map((each) =>
        h(
          "tr",
          h("td.mono.wrap", visible(each.command)),
          h("td", each.by),
          h("td", number(each.times)),
          h("td", ending(each)),
        ),
      ),
    ),
  );
}
