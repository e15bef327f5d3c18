"""Taking a run's change into the user's folder, and out again."""

from collections.abc import Sequence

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
    base_of,
    every,
    last,
    locked_of,
    settings_of,
    since,
)
from smolforge.lineage import Lineage
from smolforge.result import Review
from smolforge.review import commit_message, ending, review
from smolforge.runs import OpenRun, applied_trees, kept
from smolforge.seams import UsageError
from smolforge.workspace import Workspace


def apply(run: OpenRun, *, commit: bool, part: SelectionVerified | None = None) -> tuple[str, ...]:
    """Write the run's change, or this part of it."""
    events, recent = kept(run), since(run.log.events, Rebased)
    base, whole, applied = base_of(events), ending(events).tree, applied_trees(recent)
    tree = part.tree if part else whole
    if commit and tree == base and not applied and applied_trees(events):
        raise UsageError("Nothing is pending. What was applied earlier is now part of your folder: commit it with git.")
    old = next((earlier for earlier in reversed(applied) if earlier != tree), base)
    commits = [event.tree for event in every(recent, Applied) if event.commit and event.tree != tree]
    committed = next((earlier for earlier in reversed(applied) if earlier in commits), base)
    # A revision is written on top of what was applied, and committed with all that is not yet committed.
    steps: list[tuple[str, str | None]] = [(old, None)] if not commit or old != committed else []
    if commit:
        steps.append((committed, commit_message(review_of(run, part))))
    changed: tuple[str, ...] = ()
    for start, message in steps:
        done = run.workspace.apply(start, tree, message=message)
        changed += done.changed
        if done.changed or done.commit:
            run.log.emit(Applied(tree, done.commit, tree != whole))
    return changed


def review_of(run: OpenRun, part: SelectionVerified | None) -> Review:
    """The review of the run, or that of a run which had ended with just this part of its change."""
    events = run.log.events
    ended = [replace(ending(events), tree=part.tree, judgement=part.judgement, seconds=0)] if part else []
    return review(run.log.run, [*events, *ended], run.workspace)


def discard(run: OpenRun) -> None:
    """After a partial apply, this is a decision on the rest."""
    events, name = run.log.events, run.log.run
    partial = {event.tree for event in every(events, Applied) if event.is_partial}
    if not partial.issuperset(applied_trees(events)):
        raise UsageError(f"Run {name} is applied. Take it out first: smolforge undo {name}")
    if not last(events, Discarded):
        run.log.emit(Discarded())
    run.workspace.discard_copy()


def undo(run: OpenRun) -> tuple[str, ...]:
    """Take the latest apply out of the user's folder. Its work is then pending again."""
    events, workspace = run.log.events, run.workspace
    lineage, changed = Lineage(events, workspace), workspace.undo()
    if (absorbed := lineage.absorbed) and not lineage.recent:
        base, _ = workspace.merge(absorbed.new, absorbed.old, lineage.base)
        is_new = intent.is_new(workspace.files(base), settings_of(events))
        run.log.emit_all(Rebased(base, is_new), Undone(), *relocked(events, workspace, base))
    else:
        run.log.emit(Undone())
    return changed


def relocked(events: Sequence[Event], workspace: Workspace, base: str) -> list[TestsLocked]:
    """The locked tests over a new base. Those that the user has taken in, and then edited or deleted, are theirs."""
    if (locked := locked_of(events)) is None:
        return []
    known = delivered(events)
    reference, _ = workspace.merge(base_of(events), locked.reference, known)
    reference, _ = workspace.merge(known, reference, base)
    present = set(workspace.files(reference).paths)
    return [replace(locked, reference=reference, paths=tuple(path for path in locked.paths if path in present))]


def delivered(events: Sequence[Event]) -> str:
    """The state of the work that the user's folder has."""
    return [base_of(events), *applied_trees(since(events, Rebased))][-1]
