"""What the user can do with a run's checkpoints: list them, rewind to one, or make a branch of them."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from smolforge.events import (
    Checkpointed,
    Continued,
    Event,
    Record,
    RunEnded,
    TestsLocked,
    base_of,
    last,
    locked_of,
    tree_of,
)
from smolforge.lineage import VERDICT, Delivery, Lineage, Mark
from smolforge.loop import close_open_calls
from smolforge.review import commit_message, ending, review
from smolforge.runs import OpenRun, kept
from smolforge.seams import UsageError
from smolforge.session import Session
from smolforge.workspace import Workspace

_CLAIM = re.compile(rf"(?im)^\W*{VERDICT}.*\n?")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Listed(Record, frozen=True):
    number: int
    message: str
    state: Literal["pending", "applied", "abandoned"]


def listing(run: OpenRun) -> list[Listed]:
    lineage = Lineage(run.log.events, run.workspace)
    line = set(lineage.head.line())
    whole = [delivery for delivery in lineage.deliveries if not delivery.is_partial]
    applied = set(whole[-1].head.line()) if whole else set()
    return [
        Listed(
            mark.number, mark.message, "abandoned" if mark not in line else "applied" if mark in applied else "pending"
        )
        for mark in lineage.marks[1:]
    ]


def rewind(session: Session, number: int) -> tuple[str, ...]:
    """Take the work to a checkpoint, earlier or later, and judge it. Names the files that this changed."""
    log, workspace = session.log, session.run.workspace
    lineage = Lineage(log.events, workspace)
    if not 0 <= number < len(lineage.marks):
        choice = f"Give 1 to {len(lineage.marks) - 1}, or" if lineage.marks[1:] else "It has none. Give"
        raise UsageError(f"Run {log.run} has no checkpoint {number}. {choice} 0 for the start.")
    close_open_calls(log)
    session.solver.referee.snapshot()
    mark, work = lineage.marks[number], tree_of(log.events)
    tree = lineage.now(mark)
    if tree == work and mark is lineage.head and last(log.events, RunEnded, after=(Continued,)):
        return ()
    if work not in (tree, lineage.now(lineage.head)):
        subject = commit_message(review(log.run, log.events, workspace)).partition("\n")[0]
        goal = f"checkpoint {number}" if number else "the start"
        log.emit(Checkpointed(work, f"{subject}\n\nThis is the work as it stood before a rewind to {goal}."))
    session.rewind(tree, *_lock_at(mark, log.events, workspace), checkpoint=number)
    return tuple(file.path for file in workspace.changes(work, tree_of(log.events)))


def branch(run: OpenRun, name: str) -> tuple[str, ...]:
    """Make a branch with a commit for each checkpoint, and one for what came after. Names the commits."""
    events, workspace = kept(run), run.workspace
    lineage, tree = Lineage(events, workspace), ending(events).tree
    committed = _committed(lineage, workspace)
    base = committed.new if committed else lineage.base
    if tree == base:
        why = "is already committed" if committed else "is empty, or already part of your folder"
        raise UsageError(f"The change of run {run.log.run} {why}, so no branch was made.")
    steps: list[tuple[str, str]] = []
    for mark in lineage.after(committed or lineage.absorbed):
        if (state := lineage.now(mark)) != (steps[-1][0] if steps else base):
            steps.append((state, _unclaimed(mark.message) or f"Checkpoint {mark.number}"))
    words, _, verdict = commit_message(review(run.log.run, events, workspace)).rpartition(f"\n\n{VERDICT}")
    if steps and steps[-1][0] == tree:
        words = steps.pop()[1]
    return workspace.branch(name, base, [*steps, (tree, f"{_unclaimed(words)}\n\n{VERDICT}{verdict}")])


def _committed(lineage: Lineage, workspace: Workspace) -> Delivery | None:
    """The latest apply that HEAD has, whoever committed it. A branch without the others would lack part of the work."""
    if not lineage.recent:
        return None
    head = workspace.revision("HEAD")
    for delivery in reversed(lineage.recent):
        merged, clashes = workspace.merge(lineage.base, delivery.new, head)
        if merged == head and (delivery.is_committed or not clashes):
            return delivery
    return None


def _lock_at(mark: Mark, events: Sequence[Event], workspace: Workspace) -> list[TestsLocked]:
    """Work is held to the tests that were locked when it was done. Later ones would seem to have been removed."""
    if (present := locked_of(events)) is None:
        return []
    then, base = events[: mark.at + 1], base_of(events)
    wanted = TestsLocked(base, (), present.blind)
    if locked := locked_of(then):
        wanted = replace(locked, reference=workspace.merge(base_of(then), locked.reference, base)[0])
    return [] if wanted == present else [wanted]


def _unclaimed(message: str) -> str:
    return _CLAIM.sub("", _CONTROLS.sub("", message)).strip()
