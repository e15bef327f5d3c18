"""Enters a change that another program has applied into the journal, so that `undo` can take it out."""

from contextlib import closing
from pathlib import Path

from smolforge.workspace.journal import Change, Journal
from smolforge.workspace.merge import Step
from smolforge.workspace.snapshots import Snapshots, difference


def note_applied(state: Path, old: str, new: str) -> None:
    """`undo` merges, so it leaves alone any file that the change has not reached yet."""
    with closing(Snapshots(state / "snapshots")) as snapshots:
        before = snapshots.listing(old)
        edits = difference(before, snapshots.listing(new))
    journal = Journal.load(state / "applied.json")
    journal.applied.append(Change(old, new, [Step(path, before.get(path), entry) for path, entry in edits.items()], []))
    journal.save()
