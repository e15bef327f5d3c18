"""The message that a compacted conversation starts from. All of it but the model's notes comes from the log."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from smolforge.compaction.sizes import clip, share
from smolforge.context import opening
from smolforge.events import (
    Call,
    ChecksChosen,
    Compacted,
    Continued,
    Event,
    PlanChanged,
    Replied,
    RunStarted,
    Snapshot,
    StageStarted,
    StepEnded,
    StepStarted,
    Told,
    ToolFinished,
    Verified,
    every,
    last,
    locked_of,
    mode_of,
    planning_of,
    request_of,
    since,
    tree_of,
    words_of,
    work_of,
)
from smolforge.prompts import prompt
from smolforge.text import shorten, tokens

EARLIER_MESSAGES = 1500  # characters

_NOTES, _END = "<notes>\n", "\n</notes>"


def essentials(events: Sequence[Event]) -> str:
    """What is never shortened: the user's words, and what the work is judged by."""
    work = work_of(events)
    request, *feedback = [
        *(event.request for event in every(work, RunStarted)),
        *filter(None, map(words_of, work)),
    ]
    if mode_of(events) == "chat" and feedback:  # a chat has no end, so only its latest message can be kept whole
        request, feedback = shorten("\n\n".join([request, *feedback[:-1]]), EARLIER_MESSAGES), feedback[-1:]
    chosen, locked, step = last(events, ChecksChosen), locked_of(events), last(work, StepStarted, after=(StepEnded,))
    return prompt(
        "compact_start",
        request=request,
        step=step.brief if step and planning_of(events) else "",
        feedback="\n\n".join(f"After seeing your work, the user added:\n{text}" for text in feedback),
        check=f"The check is `{' && '.join(chosen.commands)}`." if chosen and chosen.commands else "",
        locked=f"These tests are locked: {', '.join(locked.paths)}." if locked and locked.paths else "",
    )


def handover(events: Sequence[Event], summary: str, warning: str, most: int) -> str:
    """The essentials, and about `most` tokens more. With no summary, the notes are made from the log."""
    recent = events[opening(events) :]
    unseen = since(recent, Replied)
    results = [f"{_named(event.call)}\n{event.output}" for event in every(unseen, ToolFinished)]
    told = [*(event.text for event in every(unseen, Told)), warning]
    notes = (summary or _digest(recent)).replace(_NOTES, "")
    parts = [*_briefs(events), _state(events), notes, "\n\n".join(results)]
    first, latest, state, notes, joined = share(parts, most)
    if joined != parts[-1]:  # cut each of them, so that none is lost in the middle
        room = tokens(joined)
        joined = clip("\n\n".join(share(results, room - 2 * len(results))), room)
        told.insert(0, prompt("compact_shortened"))
    sections = [
        essentials(events),
        first,
        latest and f"Later you were told:\n{latest}",
        state,
        joined and f"Your latest calls, with results that you have not acted on yet:\n\n{joined}",
        *told,
        notes and f"Go on from your notes:\n{_NOTES}{notes}{_END}",
    ]
    return "\n\n".join(filter(None, sections))


def _briefs(events: Sequence[Event]) -> tuple[str, str]:
    """The conversation's first brief and its current one, less the user's words, which are given already."""
    start = opening(events)
    first, *later = (event.stage.brief for event in every(events[start:], StageStarted))
    first = f"\n\n{first}\n\n".replace(f"\n\n{request_of(events[:start])}\n\n", "\n\n", 1).strip()
    is_feedback = later and any(later[-1] == event.feedback for event in every(events, Continued))
    return first, later[-1] if later and not is_feedback else ""


def _state(events: Sequence[Event]) -> str:
    paths: dict[str, None] = {}
    commands: dict[str, None] = {}
    turn: list[Call] = []
    for event in events:
        match event:
            case Replied() | StageStarted():
                turn = []
            case ToolFinished(call, ok=True):
                turn.append(call)
                if call.name in ("write", "edit"):
                    with suppress(ValueError, LookupError, TypeError):
                        paths[json.loads(call.arguments)["path"]] = None
            case Snapshot():
                commands |= dict.fromkeys(_named(call) for call in turn if call.name in ("sh", "install"))
    lines = [f"Files written or edited so far: {', '.join(paths)}."] if paths else []
    if commands:
        lines += ["The latest commands after which files had changed:", *list(commands)[-5:]]
    if changed := last(work_of(events), PlanChanged):
        steps = "; ".join(f"{step.id} ({step.status}) {step.title}" for step in changed.plan.steps)
        lines.append(f"The plan {changed.plan.name}: {steps}")
    if verified := last(events, Verified):
        age = "" if verified.tree == tree_of(events) else ", before your latest changes"
        lines.append(f"The last verdict{age}: {verified.judgement.verdict}. {verified.judgement.reason}")
    return "\n".join(lines)


def _digest(events: Sequence[Event]) -> str:
    """The notes of last time, which hold the plan, and a line for each thing said or done since."""
    before = last(events, Compacted)
    notes = before.text.removesuffix(_END).rpartition(_NOTES)[2] if before and before.text.endswith(_END) else ""
    return "\n".join([notes, *_lines(since(events, Compacted))]).strip()


def _lines(events: Sequence[Event]) -> Iterator[str]:
    for event in events:
        if isinstance(event, Replied) and event.reply.text.strip():
            yield f"You said: {_line(event.reply.text, 600)}"
        elif isinstance(event, ToolFinished):
            yield f"{_named(event.call)} gave: {_line(event.output, 120)}"


def _named(call: Call) -> str:
    return _line(f"{call.name} {call.arguments}", 200)


def _line(text: str, length: int) -> str:
    return " ".join(shorten(text, length).split())
