"""Turns a conversation's events, live or stored, into the protocol's updates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from acp import schema

from smolforge.conversation import is_spoken
from smolforge.editor.acp import calls, updates
from smolforge.editor.acp.markdown import Quotation, code, plain, quoted
from smolforge.editor.acp.updates import Update, ended, new_id, note
from smolforge.events import (
    Answered,
    Applied,
    Asked,
    AttemptEnded,
    Compacted,
    Continued,
    Event,
    Forgotten,
    Judgement,
    Notice,
    PlanChanged,
    PlanProposed,
    PlanStep,
    Progress,
    Rebased,
    Remembered,
    Replied,
    Retried,
    RunEnded,
    RunStarted,
    Stage,
    StageStarted,
    TextStreamed,
    Told,
    ToolFinished,
    ToolStarted,
    Undone,
    Verified,
)

_STATUSES: dict[str, schema.PlanEntryStatus] = {"todo": "pending", "doing": "in_progress", "done": "completed"}


class Transcript:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stage: Stage | None = None
        self._is_untouched = False  # the model has not yet worked on the latest message
        self._reply: Quotation | None = None  # that is being streamed
        self._call = ""  # the id of the model's call that is running
        self._chore = self._chore_title = ""  # the id of the call that stands for smolforge's own work

    def replay(self, events: Sequence[Event]) -> Iterator[Update]:
        for event in events:
            match event:
                case RunStarted(request=text) | Continued(feedback=text) | Answered(text) | Told(text, True) if text:
                    yield schema.UserMessageChunk(content=updates.text(text))
                case Applied():
                    yield note("Applied to your folder.")
                case Undone():
                    yield note("Taken back out of your folder.")
                case RunEnded(stopped, reason) if stopped != "done":
                    yield from self.settle()
                    yield note(f"Stopped ({stopped.replace('_', ' ')}): {plain(reason)}")
            yield from self.show(event)
        yield from self.settle()

    def show(self, event: Event) -> Iterator[Update]:
        match event:
            case RunStarted(request=text) | Continued(feedback=text):
                self._is_untouched = bool(text)
            case TextStreamed(text) if not self._call:
                yield from self._stream(text)
            case Replied(reply):
                if self._reply is None and reply.text.strip():
                    yield from self._stream(reply.text)
                yield from self._end_reply()
            case Progress(text, done, total) if not self._call:
                yield from self._work(plain(text, 200) + (f": {done / total:.0%}" if done and total else ""))
            case StageStarted(stage):
                yield from self.settle(ok=True)
                self._stage, self._is_untouched = stage, False
                if stage.name not in ("work", "answer"):
                    title = f"Stage: {plain(stage.title)}"
                    yield schema.ToolCallStart(tool_call_id=new_id(), title=title, kind="think", status="completed")
            case ToolStarted(call):
                yield from self.settle(ok=True)
                self._call = new_id()
                yield calls.started(call, self._call, self._folder)
            case ToolFinished(call, output, ok) if self._call:
                id, self._call = self._call, ""
                yield ended(id, ok=ok, content=calls.finished(call, output, ok, self._folder))
            case Verified(judgement=judgement):
                yield from self._judged("Before this turn" if self._is_untouched else "Verifier", judgement)
            case AttemptEnded(number, judgement=judgement):
                self._is_untouched = False
                yield from self._judged(f"Attempt {number}", judgement)
            case PlanChanged(plan) | PlanProposed(plan):
                yield schema.AgentPlanUpdate(entries=list(map(_entry, plan.steps)))
            case RunEnded(stopped):
                yield from self.settle(ok=stopped != "cancelled")
            case _ if remark := _remark(event, is_mid_reply=self._reply is not None):
                yield from self._end_reply()
                yield note(remark)

    def settle(self, *, ok: bool = False) -> Iterator[Update]:
        """Leave nothing open. `ok` is how smolforge's own work has ended."""
        yield from self._end_reply()
        yield from self._end_chore(ok=ok)
        if self._call:
            id, self._call = self._call, ""
            yield ended(id, ok=False)

    def _stream(self, text: str) -> Iterator[Update]:
        if self._reply is None:
            yield from self._end_chore(ok=True)
            self._reply = Quotation()
        yield from self._said(self._reply.feed(text))

    def _end_reply(self) -> Iterator[Update]:
        reply, self._reply = self._reply, None
        yield from self._said(reply.close() if reply else "")

    def _said(self, text: str) -> Iterator[Update]:
        if text:
            chunk = schema.AgentMessageChunk if is_spoken(self._stage) else schema.AgentThoughtChunk
            yield chunk(content=updates.text(text))

    def _work(self, title: str) -> Iterator[Update]:
        """One call stands for a whole stretch of it, under a title that changes."""
        yield from self._end_reply()
        if not self._chore:
            self._chore = new_id()
            yield schema.ToolCallStart(tool_call_id=self._chore, title=title, kind="other", status="in_progress")
        elif title != self._chore_title:
            yield schema.ToolCallProgress(tool_call_id=self._chore, title=title)
        self._chore_title = title

    def _end_chore(self, *, ok: bool) -> Iterator[Update]:
        if self._chore:
            id, self._chore = self._chore, ""
            yield ended(id, ok=ok)

    def _judged(self, who: str, judgement: Judgement) -> Iterator[Update]:
        yield from self._work(f"{who}: {judgement.verdict.upper()}. {plain(judgement.reason, 300)}")
        yield from self._end_chore(ok=judgement.verdict == "passed")


def _entry(step: PlanStep) -> schema.PlanEntry:
    return schema.PlanEntry(
        content=plain(f"Step {step.id}: {step.title}"), priority="medium", status=_STATUSES[step.status]
    )


def _remark(event: Event, *, is_mid_reply: bool) -> str:
    match event:
        case Notice(text):
            return f"Note: {plain(text)}"
        case Retried(text):
            return f"Note: {plain(text)}" + " The reply starts again." * is_mid_reply
        case Asked(question, options):
            listed = "".join(f"\n{number}. {' '.join(option.split())}" for number, option in enumerate(options, 1))
            how = "a number or your own words" if options else "your next message"
            return quoted(f"{question}\n{listed}".strip()) + f"The model is waiting. Answer with {how}."
        case Compacted():
            return "The conversation so far was replaced by a summary."
        case Rebased(conflicts=conflicts) if conflicts:
            return f"Your lines replaced the model's in {code(', '.join(conflicts), 1000)}."
        case Remembered(memory):
            return f"Remembered {code(memory.id)}: {code(memory.text, 1000)}"
        case Forgotten(memory):
            return f"Forgot {code(memory.id)}."
    return ""
