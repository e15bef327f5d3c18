"""Shows a run on standard error while it works."""

import json

from smolforge.cli.report import tally
from smolforge.cli.terminal import VERDICT_STYLES, Terminal, one_line
from smolforge.events import (
    Asked,
    AttemptEnded,
    BaselineChecked,
    Call,
    Checkpointed,
    CheckRun,
    Chosen,
    Disputed,
    Event,
    ModelOpened,
    Notice,
    Progress,
    Rebased,
    Retried,
    RunStarted,
    StageStarted,
    StepEnded,
    StepStarted,
    TestsLocked,
    TextStreamed,
    ToolFinished,
    ToolStarted,
    Verified,
    WindowLearned,
)


class LiveView:
    def __init__(self, terminal: Terminal) -> None:
        self.run = ""
        self._terminal = terminal
        self._has_status = False
        self._is_mid_line = False
        self._has_worked = False
        self._tenths = -1
        self._call: Call | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case TextStreamed(text):
                self._stream(text)
            case Progress():
                self._progress(event)
            case Notice(text) | Retried(text):
                self._say(f"! {text}", "yellow")
            case WindowLearned(window):
                self._say(f"! The prompt was too long, so the window is taken to be {window:,} tokens.", "yellow")
            case RunStarted(run=run, dir=folder):
                self.run = run
                self._say(f"Run {run} in a private copy of {folder}" if run else f"Verifying {folder}", "bold")
            case BaselineChecked(checks):
                for check in checks:
                    self._say(f"Before the change: {check.command}: {_counts(check)}")
            case ModelOpened(name):
                self._say(f"Model: {name}", "dim")
            case StageStarted(stage):
                self._has_worked = True
                self._say(f"● {stage.title}", "bold")
                self._progress(Progress("Waiting for the model"))
            case ToolStarted(call) if call.name != "ask":
                self._call = call
                self._say(f"  {one_line(_describe(call), self._terminal.width - 3)}", "cyan")
            case ToolFinished(call, output, ok) if call == self._call:  # a result alone would say nothing
                if not ok or call.name in ("sh", "install"):
                    shown = output.partition("\n\n<instructions ")[0].rstrip().rpartition("\n")[2] if ok else output
                    self._say(f"    {one_line(shown, self._terminal.width - 5)}", "dim" if ok else "yellow")
            case Asked(question, options):
                self._say(f"? {question}", "bold", "yellow")
                for number, option in enumerate(options, 1):
                    self._say(f"  {number}. {one_line(option, 200)}")
            case StepStarted(step):
                self._say(f"Step {step.id}: {one_line(step.title, 200)}", "bold", "cyan")
            case StepEnded(step, check):
                self._say(f"  Step {step.id} is done" + (f": {check.command} passes" if check else ""), "green")
            case Checkpointed(message=message):
                self._say(f"  Checkpoint: {one_line(message.splitlines()[0], 100)}", "dim")
            case Rebased(edited=edited, conflicts=conflicts) if edited:
                self._say(f"  Your edits reached the copy: {one_line(', '.join(edited), 200)}", "dim")
                if conflicts:
                    self._say(f"! Your lines replaced the model's in {', '.join(conflicts)}", "yellow")
            case TestsLocked(paths=paths) if paths:
                self._say(f"  Locked {', '.join(paths)}", "dim")
            case Disputed(test=test, reason=reason):
                self._say(f"  Disputed {test}: {one_line(reason, 200)}", "yellow")
            case Verified(judgement=judgement) if self._has_worked:
                self._say(f"  {judgement.verdict}: {judgement.reason}", VERDICT_STYLES[judgement.verdict])
            case AttemptEnded(number, _, judgement, stopped, reason):
                why = "" if stopped == "done" else f" Stopped ({stopped.replace('_', ' ')}): {reason}"
                said = one_line(f"{judgement.verdict}: {judgement.reason}{why}", 300)
                self._say(f"  Attempt {number}: {said}", VERDICT_STYLES[judgement.verdict])
            case Chosen(attempts=attempts) if attempts.tried > 1:
                self._say(f"  {tally(attempts)}")

    def close(self) -> None:
        """Leave the cursor at the start of an empty line."""
        if self._has_status or self._is_mid_line:
            self._terminal.write("\r\x1b[K" if self._has_status else "\n")
        self._has_status = self._is_mid_line = False

    def _say(self, text: str, *styles: str) -> None:
        self.close()
        self._terminal.line(text, *styles)

    def _stream(self, text: str) -> None:
        if self._has_status:
            self.close()
        *lines, rest = text.replace("\r", "").split("\n")
        for line in lines:
            self._terminal.line(("" if self._is_mid_line else "  ") + line, "dim")
            self._is_mid_line = False
        if rest:
            self._terminal.write(self._terminal.paint(("" if self._is_mid_line else "  ") + rest, "dim"))
            self._is_mid_line = True

    def _progress(self, event: Progress) -> None:
        text, done, total = event.text, event.done, event.total
        if done is not None and total:
            text += f": {done / 1e6:,.0f} of {total / 1e6:,.0f} MB ({done / total:.0%})"
        if self._terminal.is_live:
            self.close()
            self._terminal.write(self._terminal.paint("  " + one_line(text, self._terminal.width - 4), "dim"))
            self._has_status = True
        elif done is not None and total and (tenths := 10 * done // total) != self._tenths:
            self._tenths = tenths
            self._say(f"  {text}")


def _counts(check: CheckRun) -> str:
    statuses = [test.status for test in check.tests or ()]
    counts = [f"{statuses.count(status)} {status}" for status in ("passed", "failed", "skipped") if status in statuses]
    return ", ".join(counts) or ("no tests" if check.tests == () and check.built else f"exit {check.exit}")


def _describe(call: Call) -> str:
    try:
        subject = next(iter(json.loads(call.arguments).values())) if call.name not in ("write", "edit") else None
        subject = subject or json.loads(call.arguments)["path"]
    except (ValueError, AttributeError, KeyError, TypeError, StopIteration, RecursionError):
        return call.name
    shown = " ".join(map(str, subject)) if isinstance(subject, list) else subject
    return f"{'$' if call.name == 'sh' else call.name} {shown}"
