// A check as a row that opens on its output.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { fold, output } from "../lib/widgets.js";
import { counts, visible } from "../lib/words.js";

/** A check as the result has it, from one as the log has it. */
export function loggedCheck(run) {
  const of = (status) => (run.tests ?? []).filter((test) => test.status === status).length;
  return { ...run, counted: run.tests != null, passed: of("passed"), failed: of("failed"), skipped: of("skipped") };
}

export function checkRow(check, { label = "", open = false } = {}) {
  const isBad = Boolean(check.exit || check.failed);
  const summary = [
    isBad ? icon("cross", "bad") : icon("check", "good"),
    h("span.grow.wrap", label && `${label}: `, h("span.mono", visible(check.command))),
    h("span.muted", counts(check)),
  ];
  return fold(summary, () => output(check.output), { open: open && isBad });
}
