// A list of runs, each with its state and what it is doing just now.

import { fill, h, listing } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { href } from "../lib/router.js";
import { doing, doingChanged } from "../lib/runs.js";
import { pill, when } from "../lib/widgets.js";
import { VERDICTS, baseName, firstLine, isBusy, stateOf } from "../lib/words.js";

/** `show` takes statuses, each with the `matches` of a search if it has any. */
export function runList({ compact = false, signal } = {}) {
  const element = h(compact ? "ul.runs.compact" : "ul.runs.card");
  doingChanged.listen((run) => {
    const line = element.querySelector(`[data-doing="${CSS.escape(run)}"]`);
    if (line) fill(line, doing(run));
  }, signal);
  return { element, show: listing(element, (status) => row(status, compact)) };
}

function row(status, compact) {
  const state = stateOf(status);
  const isRunning = status.state === "running";
  const verdict = !isBusy(status) && VERDICTS[status.verdict];
  const now = h("span", { "data-doing": isRunning && status.run }, (isRunning && doing(status.run)) || state.label);
  const details = compact
    ? [now, verdict && status.state === "waiting_for_review" && h(`span.toned.${verdict.tone}`, verdict.label)]
    : [now, h("span", baseName(status.dir)), h("span.mono.run-id", status.run), when(status.created)];
  return h(
    "li",
    h(
      "a.run",
      { href: href("runs", status.run), "data-key": status.run },
      icon(state.icon, state.tone),
      h(
        "span.run-text",
        h("span.run-title", firstLine(status.request)),
        h("span.meta", details),
        status.matches?.map(match),
      ),
      !compact && verdict && pill(verdict),
    ),
  );
}

function match({ kind, snippet, spans }) {
  const letters = [...snippet];
  const cut = (from, to) => letters.slice(from, to).join("");
  const parts = spans.map(([from, to], index) => [cut(spans[index - 1]?.[1] ?? 0, from), h("mark", cut(from, to))]);
  return h("span.match", h("span.match-kind", kind), h("span", parts, cut(spans.at(-1)?.[1] ?? 0)));
}
