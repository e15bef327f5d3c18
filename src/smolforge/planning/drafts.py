"""A plan that a run is drafting: which one it is, and how it is read from a model's prose."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from smolforge.events import Continued, Event, PlanAdopted, PlanAsked, PlanClosed, PlanStep, last, since, start_of
from smolforge.planning.rules import MAX_CRITERIA, MAX_STEPS, MAX_TEXT

SAVED = "Saved."  # how the plan tool's result begins when it has changed a plan

_NUMBERED = re.compile(r"(?:#+ )?\**(?:step )?[0-9]{1,3}[.):]\**\s+", re.I)
_BULLET = re.compile(r"[-*+•]\s+(?:\[[ x]?\]\s+)?")
_CHECK = re.compile(r"\**check\**:\**\s*(.*)", re.I)
_FILLERS = frozenset(("a", "an", "the", "to", "of", "in", "for", "and", "that", "with", "please", "it", "is"))


def drafting(events: Sequence[Event]) -> Sequence[Event]:
    """What has happened since the user first asked for the present draft. It may have been revised many times."""
    recent = since(events, PlanAdopted, PlanClosed)
    return recent[next((n for n, event in enumerate(recent) if isinstance(event, PlanAsked)), len(recent)) :]


def draft_key(events: Sequence[Event]) -> str:
    """Marks the draft in the store, so that it is replaced and not doubled after a revision or a kill."""
    return f"{start_of(events).run}:{len(events) - len(drafting(events))}"


def asked_for(events: Sequence[Event]) -> str:
    """The user's words that the present draft is to meet."""
    asked = last(events[: len(events) - len(drafting(events))], Continued)
    return asked.feedback if asked and asked.feedback else start_of(events).request


def name_for(request: str) -> str:
    words = [word for word in re.findall(r"[^\W_]+", request[:500].lower()) if word not in _FILLERS]
    return "-".join(words[:4])[:40].strip("-") or "plan"


def goal_for(request: str) -> str:
    goal = " ".join(request.split())
    return goal if len(goal) <= MAX_TEXT else goal[: MAX_TEXT - 1] + "…"


def listed_steps(text: str) -> list[PlanStep]:
    """The items of a numbered list, or else of a bulleted one. Items below them are criteria. They have no ids."""
    lines, is_code = [], False
    for line in text.replace("\0", "").expandtabs(4).split("\n"):
        is_code ^= line.lstrip().startswith("```")
        if not is_code:
            lines.append((len(line) - len(line.lstrip()), line.strip()[:MAX_TEXT]))
    marker = _NUMBERED if any(_NUMBERED.match(line) for _, line in lines) else _BULLET
    depth = min((indent for indent, line in lines if marker.match(line)), default=0)
    steps: list[PlanStep] = []
    is_open = False
    for indent, line in lines:
        item = _BULLET.match(line) or _NUMBERED.match(line)
        rest = line[item.end() :] if item else line
        if rest.lstrip("*").lower().startswith("assumption"):
            is_open = False
        elif (start := marker.match(line)) and indent <= depth + 1:
            if is_open := bool(title := _plain(line[start.end() :])):
                steps.append(PlanStep("", title))
        elif is_open and (check := _CHECK.match(rest)):
            quoted = re.match(r"`([^`]+)`", check[1])
            # Without backticks it may as well be a sentence, which would make a check that can never pass.
            steps[-1] = replace(steps[-1], check=quoted[1].replace("\r", " ")) if quoted else _noted(steps[-1], rest)
        elif is_open and item:
            steps[-1] = _noted(steps[-1], rest)
        elif line and indent <= depth and not line.startswith("```"):
            is_open = False
    unique: dict[str, PlanStep] = {}
    for step in steps:
        unique.setdefault(step.title.lower(), step)
    return list(unique.values())[:MAX_STEPS]


def chained(steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
    """Numbered from 1, each after the one before."""
    return tuple(replace(step, id=str(n), after=(str(n - 1),) * (n > 1)) for n, step in enumerate(steps, 1))


def _noted(step: PlanStep, text: str) -> PlanStep:
    return replace(step, criteria=(*step.criteria, _plain(text))[:MAX_CRITERIA])


def _plain(text: str) -> str:
    text = re.sub(r"^([^*`]+)\*\*(?=$|:|\s)", r"\1", text.removeprefix("**"))
    return " ".join(text.split()).rstrip(":. ")
