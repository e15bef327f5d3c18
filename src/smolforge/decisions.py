"""Taking a run's change into the user's folder, and out again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from smolforge import intent
from smolforge.events import (
    Applied,
    Discarded,
    Event,
    Rebased,
    SelectionVerified,
    TestsLocked,
    Undone,
    applied_trees,
    base_of,
    delivered_of,
    every,
    last,
    locked_of,
    settings_of,
    since,
)
from smolforge.lineage import Lineage
from smolforge.result import Review
from smolforge.review import commit_message, ending, review
from smolforge.runs import OpenRun, kept
from smolforge.seams import UsageError
from smolforge.workspace import Workspace

if TYPE_CHECKING:
    from smolforge.workspace.journal import Change


@dataclass(frozen=True)
class _Ledger:
    """The run's log, as the record of what stands in the user's folder."""

    run: OpenRun

    def count(self) -> int:
        # From the store, which is ahead of the events in memory if Ctrl-C came just after a write.
        return len(self.run.store.read(self.run.log.run, Applied, Undone))

    def enter(self, change: "Change") -> None:
        log, events, workspace = self.run.log, self.run.log.events, self.run.workspace
        if not change.is_undo:
            log.emit(Applied(change.new, change.commit, change.new != ending(events).tree))
        elif (absorbed := (lineage := Lineage(events, workspace)).absorbed) and not lineage.recent:
            base, _ = workspace.merge(absorbed.new, absorbed.old, lineage.base)
            is_new = intent.is_new(workspace.files(base), settings_of(events))
            log.emit_all(Rebased(base, is_new), Undone(), *relocked(events, workspace, base))
        else:
            log.emit(Undone())


def settle(run: OpenRun) -> None:
    """Make the user's folder and the log agree, if an apply or undo was cut off."""
    run.workspace.settle(_Ledger(run))


def apply(run: OpenRun, *, commit: bool, part: SelectionVerified | None = None) -> tuple[str, ...]:
    """Write the run's change, or this part of it."""
    settle(run)
    events, recent = kept(run), since(run.log.events, Rebased)
    base, applied = base_of(events), applied_trees(recent)
    tree = part.tree if part else ending(events).tree
    if commit and tree == base and not applied and applied_trees(events):
        raise UsageError("Nothing is pending. What was applied earlier is now part of your folder: commit it with git.")
    # A revision is written on top of what was applied, and committed with all that is not yet committed.
    old = delivered_of(events) if part else next((earlier for earlier in reversed(applied) if earlier != tree), base)
    commits = [event.tree for event in every(recent, Applied) if event.commit and event.tree != tree]
    committed = next((earlier for earlier in reversed(applied) if earlier in commits), base)
    message = commit_message(review_of(run, part)) if commit else None
    return run.workspace.apply(old, tree, message=message, since=committed, ledger=_Ledger(run)).changed


def review_of(run: OpenRun, part: SelectionVerified | None) -> Review:
    """The review of the run, or that of a run which had ended with just this part of its change."""
    events = run.log.events
    ended = [replace(ending(events), tree=part.tree, judgement=part.judgement, seconds=0)] if part else []
    return review(run.log.run, [*events, *ended], run.workspace)


def discard(run: OpenRun) -> None:
    """After a partial apply, this is a decision on the rest."""
    settle(run)
    events, name = run.log.events, run.log.run
    partial = {event.tree for event in every(events, Applied) if event.is_partial}
    if not partial.issuperset(applied_trees(events)):
        raise UsageError(f"Run {name} is applied. Take it out first: smolforge undo {name}")
    if not last(events, Discarded):
        run.log.emit(Discarded())
    run.workspace.discard_copy()


def undo(run: OpenRun) -> tuple[str, ...]:
    """Take the latest apply out of the user's folder. Its work is then pending again."""
    return run.workspace.undo(_Ledger(run))


def relocked(events: Sequence[Event], workspace: Workspace, base: str) -> list[TestsLocked]:
    """The locked tests over a new base. Those that the user has taken in, and then edited or deleted, are theirs."""
    if (locked := locked_of(events)) is None:
        return []
    known = delivered_of(events)
    reference, _ = workspace.merge(base_of(events), locked.reference, known)
    reference, _ = workspace.merge(known, reference, base)
    present = set(workspace.files(reference).paths)
    return [replace(locked, reference=reference, paths=tuple(path for path in locked.paths if path in present))]
