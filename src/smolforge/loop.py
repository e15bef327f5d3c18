"""The one loop: ask the model, run its calls, and go on until it has no more."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from smolforge.budget import Budget
from smolforge.compaction import Window
from smolforge.context import prompt_for
from smolforge.events import (
    Call,
    Continued,
    Disputed,
    Event,
    GaveUp,
    Replied,
    Snapshot,
    Stage,
    StageStarted,
    Told,
    ToolFinished,
    ToolStarted,
    every,
    last,
    since,
)
from smolforge.events.folds import fold
from smolforge.prompts import prompt
from smolforge.seams import Inbox, Log, MalformedCallError, Model, Stop, Tool, ToolError
from smolforge.shelf import Shelf

WARN_AT_REPEAT, STUCK_AT_REPEAT = 3, 5
MAX_CUT_REPLIES = 3

_Outputs = Mapping[tuple[str, str], tuple[str, ...]]  # by tool and arguments


class Loop(Struct, frozen=True, dict=True):
    log: Log
    model: Model
    tools: Mapping[str, Tool]
    snapshot: Callable[[], None]
    budget: Budget
    inbox: Inbox = tuple

    def run(self, stage: Stage) -> None:
        """Work until the stage is over, or raise Stop."""
        while not self._is_over(stage):
            self.budget.before_request()
            for text in () if stage.slot else self.inbox():  # a slot is one question, with no room for another
                self.log.emit(Told(text, by_user=True))
            self._turn(stage)

    def compact(self, stage: Stage) -> bool:
        request = prompt_for(self.log.events, stage, self._offered(stage).values(), self.budget.deadline)
        return Window(self.log, self.model, self.budget).compact(request)  # its own, as this assumes a size

    @cached_property
    def _window(self) -> Window:
        return Window(self.log, self.model, self.budget)

    def _is_over(self, stage: Stage) -> bool:
        events = self.log.events
        if gave_up := last(events, GaveUp, after=(StageStarted, Continued)):
            raise Stop("gave_up", gave_up.reason)
        replied = last(events, Replied, after=(StageStarted,))
        if replied is None:
            return False
        is_disputed = last(events, Disputed, after=(StageStarted,))
        return bool(stage.slot or is_disputed or not (replied.reply.calls or replied.reply.cut))

    def _offered(self, stage: Stage) -> dict[str, Tool]:
        """A resumed run may have lost a tool, such as one of an MCP server."""
        shelf, offered = Shelf.of(self.tools, stage.more), {n: self.tools[n] for n in stage.tools if n in self.tools}
        return {**offered, shelf.spec.name: shelf} if shelf.tools else offered

    def _turn(self, stage: Stage) -> None:
        shelf, offered = Shelf.of(self.tools, stage.more), self._offered(stage)
        request = prompt_for(self.log.events, stage, offered.values(), self.budget.deadline)
        try:
            reply = self._window.ask(request)
        except TimeoutError:
            raise self.budget.exceeded("max_seconds") from None
        self.log.emit(Replied(reply))
        if reply.cut:
            self._refuse_cut_reply(stage)
            return
        for call in reply.calls:
            self._call(shelf.unwrap(call), {**offered, **shelf.tools})
        if reply.calls:
            self.snapshot()
            self._notice_repeats()

    def _call(self, call: Call, tools: Mapping[str, Tool]) -> None:
        self.budget.before_call()
        self.log.emit(ToolStarted(call))
        try:
            if call.name not in tools:
                raise MalformedCallError(f"There is no tool {call.name!r}. The tools are: {', '.join(tools)}.")
            self.log.emit(ToolFinished(call, tools[call.name](call.arguments), ok=True))
        except ToolError as error:
            self.log.emit(
                ToolFinished(call, f"Error: {error}", ok=False, malformed=isinstance(error, MalformedCallError))
            )

    def _refuse_cut_reply(self, stage: Stage) -> None:
        close_open_calls(self.log)
        if stage.slot:
            return
        recent = every(since(self.log.events, StageStarted, Continued), Replied)[-MAX_CUT_REPLIES:]
        if sum(event.reply.cut for event in recent) == MAX_CUT_REPLIES:
            raise Stop("stuck", f"{MAX_CUT_REPLIES} replies in a row ran into the model's output limit.")
        self.log.emit(Told(prompt("cut")))

    def _notice_repeats(self) -> None:
        repeats, call = _repeats(self.log.events)
        if repeats >= STUCK_AT_REPEAT:
            raise Stop("stuck", f"The model made the same {call} call {repeats} times with the same result.")
        if repeats == WARN_AT_REPEAT:
            self.log.emit(Told(prompt("repeated", tool=call)))


def close_open_calls(log: Log) -> None:
    """Every call needs a result before the next request, and one that may have run must not run again."""
    if replied := last(log.events, Replied):
        after = since(log.events, Replied)
        started = {event.call.id for event in every(after, ToolStarted)}
        finished = {event.call.id for event in every(after, ToolFinished)}
        for call in replied.reply.calls:
            if call.id not in finished:
                what = "was interrupted, and may have had an effect" if call.id in started else "was not run"
                log.emit(ToolFinished(call, f"Error: This call {what}.", ok=False))


def _repeats(events: Sequence[Event]) -> tuple[int, str]:
    """How often the latest call has had this result since the files were last in a new state, and its tool."""
    latest = last(events, ToolFinished)
    assert latest
    outputs = _tried(events).outputs[latest.call.name, latest.call.arguments]
    return sum(_steady(output) == _steady(latest.output) for output in outputs), latest.call.name


class _Tried(NamedTuple):
    trees: frozenset[str]  # in this stage
    latest: _Outputs  # of the latest call alone
    outputs: _Outputs  # since the latest new tree, and of the call that made it


@fold(_Tried(frozenset(), {}, {}))
def _tried(before: _Tried, events: Sequence[Event]) -> _Tried:
    trees, latest, outputs = before.trees, before.latest, dict(before.outputs)
    for event in events:
        match event:
            case StageStarted() | Continued():
                trees, latest, outputs = frozenset(), {}, {}
            case ToolFinished(Call(_, name, arguments), output):
                latest = {(name, arguments): (output,)}
                outputs[name, arguments] = (*outputs.get((name, arguments), ()), output)
            case Snapshot(tree) if tree not in trees:
                trees, outputs = trees | {tree}, dict(latest)
    return _Tried(trees, latest, outputs)


def _steady(output: str) -> str:
    """Times and addresses differ between runs of the same command."""
    return re.sub(r"0x[0-9a-f]+|\b\d+(?:[.:]\d+)+|\b\d+ ?ms\b", "0", output)
