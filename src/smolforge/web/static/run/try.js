// Runs the user's own commands on the change, in the run's sandbox.

import { post } from "../lib/api.js";
import { h, region } from "../lib/dom.js";
import { drafted, keep, recall, type } from "../lib/drafts.js";
import { icon } from "../lib/icons.js";
import { button, card, empty, fold, form, output, pill, select, submit } from "../lib/widgets.js";
import { duration, visible } from "../lib/words.js";
import { previewCard } from "./preview.js";

const TIMEOUTS = [
  ["60", "1 min"],
  ["180", "3 min"],
  ["600", "10 min"],
];
const KEPT = 10; // commands, of all runs together: the browser's storage is small
const KEPT_OUTPUT = 20_000; // characters

export function tryTab(watch, signal) {
  const element = h("div.stack");
  const show = region(element, (isStarted) =>
    isStarted
      ? [commandCard(watch), previewCard(watch, signal)]
      : empty("terminal", "There is nothing to try yet", "Commands can be run once the run has begun."),
  );
  watch.on(["run", "events"], () => show(watch.run.started || watch.events.length > 0));
  return element;
}

function commandCard(watch) {
  const [results, offers] = [h("div.stack.tight", { "aria-live": "polite" }), h("div.row.wrapping")];
  let tried = recall("tried", []).filter(({ run }) => run === watch.id);
  let back = -1;
  function onkeydown(event) {
    const next = back + { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!(next >= -1 && next < tried.length)) return;
    event.preventDefault();
    back = next;
    type(command, tried[back]?.command ?? "");
  }
  const command = drafted(
    `${watch.id}:command`,
    h("input.mono", {
      "aria-label": "Command",
      placeholder: "A shell command",
      required: true,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      onkeydown,
    }),
  );
  const timeout = select(TIMEOUTS, { "aria-label": "Time limit" });
  const draw = region(results, (all, tree) => all.map((each) => result(each, tree)));
  const show = () => draw(tried, watch.diff?.tree);

  async function run() {
    const text = command.value;
    const done = {
      ...(await post(`${watch.path}/try`, { command: text, timeout: Number(timeout.value) })),
      run: watch.id,
    };
    const tail = done.output.length > KEPT_OUTPUT ? `…${done.output.slice(-KEPT_OUTPUT)}` : done.output;
    keep("tried", [{ ...done, output: tail }, ...recall("tried", [])].slice(0, KEPT));
    [tried, back] = [[done, ...tried], -1];
    if (command.value === text) type(command, "");
    show();
  }
  const offer = (text) =>
    button(visible(text), () => [type(command, text), command.focus()], { style: "small.mono.choice" });
  const showOffers = region(
    offers,
    (checks) => checks.length > 0 && [h("span.hint", "This run's checks:"), checks.map(offer)],
  );
  watch.on(["events"], () =>
    showOffers(watch.events.findLast(({ event }) => event.type === "ChecksChosen")?.event.commands ?? []),
  );
  watch.on(["diff"], show);
  return card(
    "Run a command",
    h("p.muted", "Each command gets a fresh sandbox and its own copy of the change. What it writes is thrown away."),
    form("stack.tight", run, h("div.actions", command, timeout, submit("Run"))),
    offers,
    results,
  );
}

function result({ command, exit, limit, seconds, output: text, tree }, current) {
  const summary = [
    icon("terminal", "plain"),
    h("span.mono.grow.wrap", visible(command)),
    current && tree !== current && pill({ label: "earlier version", tone: "warn" }),
    h("span.hint", duration(seconds)),
    limit
      ? pill({ label: `stopped at the limit on ${limit}`, tone: "warn" })
      : pill({ label: `exit ${exit}`, tone: exit ? "bad" : "good" }),
  ];
  return fold(summary, () => output(text), { open: true, style: "card.tried" });
}
