// The state of a run at a glance: its plan, its tests, its files and what it has spent.

import { h, region } from "../lib/dom.js";
import { every } from "../lib/flow.js";
import { href } from "../lib/router.js";
import { card, facts } from "../lib/widgets.js";
import { cost, duration, isBusy, number, visible } from "../lib/words.js";
import { fileMark, lineCounts } from "../diff/marks.js";
import { chart } from "./chart.js";
import { planProgress, planSteps } from "./plan.js";

const FILES = 30;

export function gauges(watch, signal) {
  const parts = [h("div"), h("div"), h("div"), h("div")];
  const showPlan = region(parts[0], (plan) => plan && card(`Plan ${plan.name}`, planProgress(plan), planSteps(plan)));
  const showTests = region(parts[1], (rounds) =>
    card("Tests by round", rounds.length ? chart(rounds) : h("p.hint", "No check has run yet.")),
  );
  const showFiles = region(parts[2], (files, total) =>
    card("Files", total ? fileList(files, total, watch.id) : h("p.hint", "No file has changed yet.")),
  );
  const showUsage = region(parts[3], (pairs) => card("Usage", facts(pairs)));
  const sum = totals();

  function tick() {
    const { plan, model, usage, seconds, since } = sum(watch.events);
    const elapsed = seconds + (since && isBusy(watch.run) ? Math.max(0, Math.round(Date.now() / 1000 - since)) : 0);
    showPlan(plan);
    showUsage([
      ["Model", model],
      ["Requests", number(usage.requests)],
      [
        "Tokens in",
        number(usage.input_tokens) + (usage.cached_tokens ? ` (${number(usage.cached_tokens)} cached)` : ""),
      ],
      ["Tokens out", number(usage.output_tokens)],
      ["Cost", usage.requests > 0 && cost(usage)],
      ["Time", duration(elapsed)],
    ]);
  }
  watch.on(["events", "run"], tick);
  every(1000, tick, signal);
  watch.on(["audit"], () => showTests(watch.audit?.rounds ?? []));
  watch.on(["diff"], () => {
    const files = watch.diff?.files ?? [];
    showFiles(
      files.slice(0, FILES).map(({ path, status, added, removed }) => ({ path, status, added, removed })),
      files.length,
    );
  });
  return h("aside.gauges", { "aria-label": "Progress" }, parts);
}

function fileList(files, total, run) {
  const row = (file) =>
    h(
      "li",
      h(
        "a.row",
        { href: href("runs", run, "review"), title: file.path, "data-key": file.path },
        fileMark(file),
        h("span.mono.grow.clip", visible(file.path)),
        lineCounts(file),
      ),
    );
  return h(
    "ul.file-list",
    files.map(row),
    total > files.length && h("li.hint", `and ${number(total - files.length)} more`),
  );
}

/** A function from the log to its totals, which reads each event once. */
function totals() {
  const usage = { requests: 0, input_tokens: 0, cached_tokens: 0, output_tokens: 0, cost_usd: null };
  const state = { plan: null, model: "", usage, seconds: 0, since: null };
  let read = 0;
  return (events) => {
    for (; read < events.length; read++) {
      const { time, event } = events[read];
      for (const spent of [event.usage, event.reply?.usage, ...(event.replies ?? []).map((reply) => reply.usage)]) {
        for (const name in usage) if (spent?.[name] != null) usage[name] += spent[name];
      }
      if (event.plan) state.plan = event.plan;
      if (event.type === "ModelOpened") state.model = event.name;
      if (event.type === "RunStarted" || event.type === "Continued") state.since = time;
      if (event.type === "RunEnded") [state.seconds, state.since] = [state.seconds + event.seconds, null];
    }
    return state;
  };
}
