// The verdict, why it is so, and each piece of evidence behind it.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { inline } from "../lib/prose.js";
import { href } from "../lib/router.js";
import { button, fold, output } from "../lib/widgets.js";
import { VERDICTS, count, firstLine, place, tally, visible } from "../lib/words.js";
import { disagreement } from "../diff/notes.js";
import { checkRow } from "./checks.js";
import { planProgress, planSteps } from "./plan.js";

const ABOUT_TESTS = new Set(["test_weakened", "test_removed", "test_skipped", "test_not_run", "original_test_fails"]);
const RESUMABLE = new Set(["budget", "provider", "cancelled"]);

const row = (name, tone, ...children) => h("div.line", icon(name, tone), h("div.grow.wrap", children));

/** A row that opens on a list, if there is anything to list. */
function group(name, tone, title, items, open = false) {
  const list = () =>
    h(
      "ul.bullets.inset",
      items.map((item) => h("li", item)),
    );
  return items.length ? fold([icon(name, tone), h("span.grow", title)], list, { open }) : null;
}

export function verdictHead({ verdict, reason }) {
  const { label, tone, icon: name } = VERDICTS[verdict];
  return h(
    `div.verdict-head.${tone}`,
    h("span.seal", icon(name)),
    h("div.grow", h("h2", label), h("p.wrap", inline(reason))),
  );
}

/** `where` makes the label of a place in a file. */
export function evidence({ verdict, checks, findings, mutants }, where = (at) => h("code", place(at))) {
  const caught = `The tests caught ${mutants.killed} of ${count(mutants.tried, "deliberate fault")}`;
  const survivors = mutants.survivors.map((mutant) => [
    where(mutant),
    ` they still pass with `,
    inline(mutant.description),
  ]);
  return [
    findings.map((finding) =>
      row(
        "alert",
        finding.advice ? "warn" : "bad",
        finding.path && [where(finding), " "],
        inline(finding.message),
        " ",
        h("span.tag", finding.kind),
      ),
    ),
    checks.map((check) => checkRow(check, { open: verdict === "failed" })),
    mutants.tried > 0 &&
      (group("flask", "warn", caught, survivors, verdict === "unverified") ?? row("flask", "good", caught)),
  ];
}

export function verdictCard(watch, result, asked, reveal) {
  const where = (at) =>
    result.files.some(({ path }) => path === at.path)
      ? h("button.place", { type: "button", onclick: () => reveal(at.path, at.line) }, place(at))
      : h("code", place(at));
  const resume = (options) => watch.continueWith("resume", { options });
  const tests = [
    ...new Set(result.findings.filter(({ kind, path }) => path && ABOUT_TESTS.has(kind)).map(({ path }) => path)),
  ];
  const allow = () => resume({ allow_test_changes: allowed() });
  const allowed = () => [
    ...(watch.events.findLast(({ event }) => event.settings)?.event.settings.allow_test_changes ?? []),
    ...tests.map((path) => `/${path.replace(/[*?[\]\\ ]/g, "\\$&")}`),
  ];
  return h(
    "section.card.rows.verdict",
    { "aria-label": "Verdict" },
    verdictHead(result),
    result.stopped !== "done" &&
      h(
        "div.line",
        icon("stop", "warn"),
        h("span.grow.wrap", `Stopped (${result.stopped.replace("_", " ")}): `, inline(result.stop_reason)),
        RESUMABLE.has(result.stopped) && !result.discarded && button("Resume", () => resume({}), { style: "small" }),
      ),
    evidence(result, where),
    tests.length > 0 &&
      !result.discarded &&
      h(
        "div.line",
        icon("info", "plain"),
        h("span.grow", "If your request really changes what these tests expect, have it judged again."),
        button("Allow the test changes", allow, { style: "small" }),
      ),
    result.checks_chosen_by === "model" && row("info", "warn", "The checks were proposed by the model."),
    criteria(result, asked),
    skipped(watch, result),
    course(result, where),
    confinement(result),
  );
}

function criteria({ criteria: tested, disputes }, asked) {
  const met = tested.filter((criterion) => criterion.met).length;
  const item = ({ text, met: isMet, tests }) => [
    `${isMet ? "Met" : "Not met"}: ${text}`,
    h("p.hint.mono", tests.join(", ") || "No test covers it."),
  ];
  const dispute = ({ test, reason, diff }) => [
    `${test} was ${diff ? "rewritten" : "upheld"}. ${reason}`,
    diff && output(diff, ""),
  ];
  return [
    group(
      "list",
      "plain",
      `You set ${asked.length} acceptance ${asked.length === 1 ? "criterion" : "criteria"}`,
      asked,
    ),
    group(
      "list",
      met === tested.length ? "good" : "warn",
      `${met} of ${tested.length} criteria are met, in tests by ${tested[0]?.written_by}`,
      tested.map(item),
      met < tested.length,
    ),
    group("alert", "warn", `The model disputed ${count(disputes.length, "test")}`, disputes.map(dispute)),
  ];
}

function skipped(watch, { checks, excused, left_out: leftOut }) {
  const code = (text) => h("span.mono", visible(text));
  const many = checks.reduce((sum, check) => sum + check.skipped, 0);
  const names = () =>
    (watch.events.findLast(({ event }) => event.type === "RunEnded")?.event.judgement.checks ?? [])
      .flatMap((check) => check.tests ?? [])
      .filter((test) => test.status === "skipped");
  return [
    many > 0 &&
      fold([icon("stop", "warn"), h("span.grow", `${count(many, "test")} skipped`)], () =>
        h(
          "ul.bullets.inset",
          names().map((test) => h("li", code(test.id))),
        ),
      ),
    group(
      "stop",
      "warn",
      `${count(excused.length, "failing test")} excused, as failing before the change too`,
      excused.map(code),
    ),
    group("file", "plain", `${count(leftOut.length, "ignored path")} left out of the copy`, leftOut.map(code)),
  ];
}

function course({ attempts, plan, checkpoints, recalled, remembered, forgotten }, where) {
  const memories = [
    ["Was given", recalled],
    ["Remembered", remembered],
    ["Forgot", forgotten],
  ].flatMap(([verb, entries]) => entries.map(({ id, text }) => [`${verb} `, h("code", id), `: ${text}`]));
  const differences = attempts.disagreements.map((each) => [where(each), " ", disagreement(each)]);
  return [
    attempts.tried > 1 &&
      (group("flag", "warn", tally(attempts), differences) ?? row("flag", "plain", tally(attempts))),
    plan &&
      fold([icon("list", "plain"), h("span.grow", `Plan ${plan.name}`), planProgress(plan)], () =>
        h("div.inset", planSteps(plan)),
      ),
    group(
      "flag",
      "plain",
      count(checkpoints.length, "checkpoint"),
      checkpoints.map(({ message }) => firstLine(message)),
    ),
    group(
      "memory",
      "plain",
      remembered.length + forgotten.length ? "The project's memory was changed" : "The project's memory was used",
      memories,
    ),
  ];
}

function confinement({ run, sandbox, outside }) {
  if (!sandbox.backend) return null;
  const gaps = [
    sandbox.not_enforced.length > 0 && `${count(sandbox.not_enforced.length, "limit")} not enforced`,
    outside.some(({ refused }) => !refused) && "tools acted outside it",
  ].filter(Boolean);
  const text =
    sandbox.backend === "none" ? "Ran with no sandbox" : `Sandbox: ${sandbox.backend}, network: ${sandbox.network}`;
  return h(
    "div.line",
    icon("shield", gaps.length || sandbox.backend === "none" ? "warn" : "plain"),
    h("span.grow", [text, ...gaps].join(", ")),
    h("a", { href: href("runs", run, "permissions") }, "Details"),
  );
}
