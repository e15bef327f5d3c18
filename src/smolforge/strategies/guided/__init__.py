"""For small models: every stage is one short question in a fresh context, and one block of code as its answer."""

import re

from msgspec.structs import replace

from smolforge.events import Stage, Verified
from smolforge.instructions.attachments import without
from smolforge.instructions.short import short_memories
from smolforge.strategies.guided.build import build
from smolforge.strategies.guided.repair import has_lead, meets_stub, repair
from smolforge.strategies.steps import Step, Verify, View

MAX_MEMORIES = 400  # characters

_ASKS_FOR_REPAIR = re.compile(r"\b(fix|repair|fail(s|ing|ures?)?|bugs?|broken|pass(es|ing)?|green|crash\w*)\b", re.I)
_ASKS_FOR_MORE = re.compile(r"\b(add|implement|create|support)\b", re.I)


def guided(view: View) -> Step:
    step = _next(view)
    return _briefed(view, step) if isinstance(step, Stage) else step


def _briefed(view: View, stage: Stage) -> Stage:
    """With nothing to add, the prompt stays the one that was measured. What is added comes first, to be read once."""
    given = view.briefing
    # A small model copies the faulty code that it is shown, so each stage shows its own file as it sees fit.
    attached = without(given.attached, stage.slot.path) if stage.slot else given.attached
    parts = (given.instructions, short_memories(given.memories, MAX_MEMORIES), attached)
    return replace(stage, system="\n\n".join(filter(None, parts))) if any(parts) else stage


def _next(view: View) -> Step:
    if not _starts_with_repair(view) and (step := build(view)):
        return step
    return repair(view) if view.verified or view.dispute else Verify()


def _starts_with_repair(view: View) -> bool:
    """A failing test says more about what is wanted, and where, than a small model's plan would."""
    if view.is_revision or view.is_new or view.baseline.verdict != "failed" or view.settings.ignore_failing:
        return False
    is_only_repair = _ASKS_FOR_REPAIR.search(view.request) and not _ASKS_FOR_MORE.search(view.request)
    failed = Verified(view.base, view.baseline)
    return has_lead(view, failed) if is_only_repair else meets_stub(view, failed)
