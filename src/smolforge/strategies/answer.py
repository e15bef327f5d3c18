"""Answers a question and changes nothing: with tools that only read, or for a small model from a few passages."""

import re
from collections.abc import Sequence

from smolforge.compaction.sizes import clip
from smolforge.events import (
    Briefed,
    Event,
    PlanAdopted,
    PlanProposed,
    Replied,
    RunEnded,
    Slot,
    Stage,
    StageStarted,
    StepStarted,
    every,
    last,
    planning_of,
)
from smolforge.instructions.short import short_memories
from smolforge.prompts import prompt
from smolforge.strategies import feedback
from smolforge.strategies.steps import Finish, Step, View
from smolforge.text import shorten, tokens

NAME = "answer"
TOOLS = ("read", "search", "outline")
# For a small model, in tokens. The passages get what the other parts leave.
MAX_PROMPT, MAX_QUESTION, MAX_EARLIER, MAX_NOTES, MAX_REPLY = 700, 150, 120, 130, 160

_ABOUT_FAILURE = re.compile(r"(?i)\b(?:fail|error|wrong|crash|broke)")


def is_question(view: View) -> bool:
    """A capable model decides for itself what a chat's message asks for. For a small one, the wording decides."""
    if view.mode != "chat" or view.settings.strategy != "guided":
        return view.mode == "question"
    from smolforge.strategies.talk import kind_of

    is_planned = any(isinstance(event, StepStarted | PlanAdopted | PlanProposed) for event in view.round)
    return not (is_planned or planning_of(view.events)) and kind_of(_message(view)) != "change"


def answer(view: View) -> Step:
    from smolforge.citations import Checker

    tries = len(view.stages(NAME))
    if view.settings.strategy != "free":
        return Finish() if tries else _from_passages(view)
    if not tries:
        given = view.briefing
        context = (given.attached, given.outline, given.instructions, feedback.memories(given.memories))
        brief = _joined(_exchange(view, 6000), _message(view), feedback.scope(view.settings), *context)
        return Stage(NAME, "Answering", brief, prompt("answer_system"), TOOLS)
    cited = Checker(view.files, view.project).cited(answer_of(view.round))
    wrong = [f"- {each.place}: {each.problem}" for each in cited if not each.real][: feedback.MAX_ITEMS]
    if tries > 1 or (cited and not wrong):
        return Finish()
    problems = "\n".join(["These places are not in the project:", *wrong]) if wrong else "You cited no place."
    return Stage(NAME, "Mending the citations", prompt("answer_mend", problems=problems), tools=TOOLS)


def answer_of(events: Sequence[Event]) -> str:
    """The latest answer among these events. Where the limit on output ended it, it says so."""
    stage, text = None, ""
    for event in events:
        if isinstance(event, StageStarted):
            stage = event.stage
        elif isinstance(event, Replied) and stage and stage.name == NAME and event.reply.text.strip():
            reply = event.reply
            if stage.slot or not (reply.calls or reply.cut):
                text = reply.text.strip() + " […]" * reply.cut
    return text


def sources_of(view: View) -> list[tuple[str, int, int]]:
    """The passages that a small model was shown in this round."""
    places = (re.findall(r"(?m)^(.+):(\d+)-(\d+)$", stage.subject) for stage in view.stages(NAME))
    return [(path, int(first), int(end)) for found in places for path, first, end in found]


def _from_passages(view: View) -> Stage:
    from smolforge.strategies.excerpts import excerpts
    from smolforge.strategies.talk import kind_of

    message, given, before = clip(_message(view), MAX_QUESTION), view.briefing, _previous(view)
    earlier = clip(_joined(_exchange(view, 240), _failure(view, message)), MAX_EARLIER)
    system, found = "", dict[str, str]()
    if view.mode == "question" or kind_of(_message(view)) == "question":
        system = _notes(given)
        rest = prompt("guided_answer", passages="", earlier=earlier, question=message)
        room = MAX_PROMPT - tokens(system) - tokens(rest)
        found = excerpts(view, _message(view), _message(before) if before else "", room)
    if found:
        brief = prompt("guided_answer", passages=_joined(*found.values()), earlier=earlier, question=message)
    else:
        brief = prompt("guided_talk", earlier=earlier, message=message)
    title = f"Answering from {', '.join(found)}" if found else "Answering"
    slot = Slot("text", max_lines=8)
    return Stage(NAME, title, brief, system, (), slot, "\n".join(found), temperature=0.2, max_output=MAX_REPLY)


def _notes(given: Briefed) -> str:
    notes = _joined(short_memories(given.memories, 2 * MAX_NOTES), given.instructions)
    while tokens(notes) > MAX_NOTES or notes.endswith((":", "\n")):
        notes = notes.rpartition("\n")[0]
    return notes


def _message(view: View) -> str:
    return view.feedback or view.request


def _previous(view: View) -> View | None:
    return View(view.before(view.round), view.files_at) if view.feedback else None


def _exchange(view: View, most: int) -> str:
    """The round before this one, in about `most` characters."""
    if (before := _previous(view)) is None:
        return ""
    outcome, ended = answer_of(before.round), last(before.round, RunEnded)
    if not outcome and ended:
        slots = (event.stage.slot for event in every(before.round, StageStarted))
        paths = ", ".join(dict.fromkeys(slot.path for slot in slots if slot and slot.path))
        work = f"I changed {paths or 'the project'}." if before.has_changed else "I changed nothing."
        outcome = f"{work} The verdict is {ended.judgement.verdict}. {ended.judgement.reason}"
    asked, said = (" ".join(shorten(text, n).split()) for text, n in ((_message(before), most // 2), (outcome, most)))
    return f"Earlier the user said: {asked}" + f"\nYou replied: {said}" * bool(said)


def _failure(view: View, message: str) -> str:
    """No check is run for a question, but one that has already failed may be what it is about."""
    ended = last(view.events, RunEnded)
    judgement = ended.judgement if ended and ended.judgement.checks else view.baseline
    return feedback.failures(judgement, 240) if _ABOUT_FAILURE.search(message) else ""


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
