// Turns a run's events into entries, one event at a time.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { inline, prose } from "../lib/prose.js";
import { fold } from "../lib/widgets.js";
import { VERDICTS, count, duration, firstLine, number, tally } from "../lib/words.js";
import { callEntry } from "./call.js";
import { checkRow, loggedCheck } from "./checks.js";

export const said = (text, who = "You") => h("div.said", h("p.eyebrow", who), prose(text));

const line = (name, tone, ...text) => h("p.line", icon(name, tone), h("span", text));

export function transcript() {
  const element = h("div.entries");
  const calls = new Map();
  function add({ id, event }) {
    let entry;
    if (event.type === "ToolStarted" || event.type === "ToolFinished") {
      if (event.call.name === "ask" && event.ok !== false) return;
      const call = calls.get(event.call.id) ?? callEntry(event.call);
      if (event.type === "ToolStarted") calls.set(event.call.id, call);
      else [calls.delete(event.call.id), call.finish(event)];
      entry = call.element;
    } else {
      entry = entryOf(event);
    }
    if (!entry) return;
    entry.dataset.event = id;
    if (!entry.parentNode) element.append(entry);
  }
  return { element, add };
}

function entryOf(event) {
  switch (event.type) {
    case "RunStarted":
      return said(event.request);
    case "Continued":
      return event.feedback ? said(event.feedback) : line("play", "plain", "The run was taken up again.");
    case "Told":
      return event.by_user
        ? said(event.text)
        : fold([icon("info", "plain"), h("span.grow.muted", "A note to the model")], () => prose(event.text), {
            style: "plain",
          });
    case "Replied":
      return event.reply.text.trim() && prose(event.reply.text);
    case "Sampled":
      return line("edit", "plain", `Wrote ${count(event.replies.length, "version")}.`);
    case "Asked":
      return h("div.asked", said(event.question, "The model asked"));
    case "Answered":
      return event.text
        ? said(event.text, "You answered")
        : line("comment", "plain", "The choice was left to the model.");
    case "StageStarted":
      return h("h2.stage-title", inline(event.stage.title));
    case "StepStarted":
      return h("h2.stage-title", `Step ${event.step.id}: ${event.step.title}`);
    case "StepEnded":
      return line(
        "check",
        "good",
        `Step ${event.step.id} is done`,
        event.check ? [": ", h("code", event.check.command), " passes."] : ".",
      );
    case "BaselineChecked":
      return (
        event.checks.length > 0 &&
        h(
          "div.card.rows",
          event.checks.map((check) => checkRow(loggedCheck(check), { label: "Before the change" })),
        )
      );
    case "Verified":
      return judged("", event.judgement);
    case "SelectionVerified":
      return judged("The selected files: ", event.judgement);
    case "AttemptEnded":
      return judged(`Attempt ${event.number}: `, event.judgement);
    case "Chosen":
      return event.attempts.tried > 1 && line("flag", "plain", `${tally(event.attempts)}.`);
    case "RunEnded":
      return event.stopped === "done"
        ? line("flag", "plain", `Finished in ${duration(event.seconds)}.`)
        : line("stop", "warn", `Stopped (${event.stopped.replace("_", " ")}): ${event.reason}`);
    default:
      return remarkOf(event);
  }
}

function remarkOf(event) {
  switch (event.type) {
    case "Notice":
    case "Retried":
      return line("alert", "warn", inline(event.text));
    case "WindowLearned":
      return line(
        "alert",
        "warn",
        `The prompt was too long, so the window is taken to be ${number(event.window)} tokens.`,
      );
    case "Compacted":
      return line("info", "plain", "The conversation filled the model's window, and was summarised.");
    case "TestsLocked":
      return event.paths.length > 0 && line("lock", "plain", `Locked ${event.paths.join(", ")}.`);
    case "Disputed":
      return line("alert", "warn", `Disputed ${event.test}: ${event.reason}`);
    case "Checkpointed":
      return line("flag", "plain", `Checkpoint: ${firstLine(event.message)}`);
    case "Rewound":
      return line("undo", "plain", "The work was taken back to an earlier state.");
    case "Rebased":
      return (
        event.edited.length > 0 &&
        line(
          "info",
          event.conflicts.length ? "warn" : "plain",
          `Your edits reached the copy: ${event.edited.join(", ")}.`,
          event.conflicts.length > 0 && ` Your lines replaced the model's in ${event.conflicts.join(", ")}.`,
        )
      );
    case "Applied":
      return line(
        "apply",
        "done",
        event.is_partial ? "Applied in part" : "Applied",
        event.commit ? `, and committed as ${event.commit.slice(0, 8)}.` : " to your folder.",
      );
    case "Undone":
      return line("undo", "plain", "Taken out of your folder again.");
    case "Discarded":
      return line("trash", "plain", "Discarded.");
    default:
      return null;
  }
}

function judged(label, { verdict, reason, checks }) {
  const { label: word, tone, icon: name } = VERDICTS[verdict];
  return h(
    "div.card.rows",
    h(`p.line.judged.${tone}`, icon(name), h("span", h("strong", `${label}${word}. `), inline(reason))),
    checks.map((check) => checkRow(loggedCheck(check))),
  );
}
