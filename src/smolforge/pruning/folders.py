"""Prunes the folders of runs, and scratch folders, each under the lock that its owner would hold."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from smolforge import runs
from smolforge.events import (
    Applied,
    Continued,
    Discarded,
    Event,
    RunEnded,
    Snapshot,
    Undone,
    base_of,
    delivered_of,
    last,
    settings_of,
    tree_of,
)
from smolforge.lineage import Lineage
from smolforge.pruning.records import IN_USE, RECENT, Item, Kind, Orders, size
from smolforge.review import ending, review
from smolforge.seams import SmolforgeError
from smolforge.store import RunLog, Store
from smolforge.workspace import Workspace
from smolforge.workspace.journal import Journal

_LAYOUT = "workspace.json"
_COPIES = ("copy", "forks", "checkouts")


@dataclass(frozen=True)
class Folders:
    store: Store
    orders: Orders

    def prune(self, scratch: Sequence[Path]) -> Iterator[Item]:
        for folder in sorted(runs.all_runs().iterdir()):
            if re.fullmatch("[a-z0-9]{6}", folder.name) and (_is_marked(folder) or self.store.updated(folder.name)):
                yield from self._guarded("run", folder, self._run)
        for folder in sorted(filter(_is_marked, scratch)):
            yield from self._guarded("scratch", folder, self._scratch)

    def _guarded(self, kind: Kind, folder: Path, prune: Callable[[Path], Iterator[Item]]) -> Iterator[Item]:
        """One folder that is damaged, or that has just gone, does not stop the others from being pruned."""
        if folder.is_symlink() or not folder.is_dir():
            return
        try:
            with runs.locked(folder, patience=0.1) as is_ours:
                items = list(prune(folder)) if is_ours else [_kept(kind, folder, IN_USE)]
        except (SmolforgeError, OSError) as error:
            items = [_kept(kind, folder, f"it cannot be examined: {error}")] if folder.exists() else []
        yield from items

    def _scratch(self, folder: Path) -> Iterator[Item]:
        if self.orders.may_be_starting(folder):
            yield _kept("scratch", folder, RECENT)
        else:
            yield self.orders.free("scratch", folder.name, [folder], "left by a killed process")

    def _run(self, folder: Path) -> Iterator[Item]:
        run, updated = folder.name, self.store.updated(folder.name)
        if runs.is_pruned(run):
            if rest := _prunable(folder):
                yield self.orders.free("leftovers", run, rest, "left by a killed gc")
        elif updated is None:
            yield self._unrecorded(folder)
        elif updated <= self.orders.cutoff:
            yield self._old(folder)
        else:
            # The copy of a run that was killed at work is ahead of its log, and resuming goes on from it.
            has_ended = not _was_killed(self.store.read(run, Continued, RunEnded))
            if spare := [
                path for name in (_COPIES if has_ended else ["checkouts"]) if (path := folder / name).exists()
            ]:
                yield self.orders.free("leftovers", run, spare, "left by a killed process")
            yield _kept("run", folder, RECENT)

    def _unrecorded(self, folder: Path) -> Item:
        """It was killed before its first event, unless it has signs of work: then it is the log that was lost."""
        if self.orders.may_be_starting(folder):
            return _kept("run", folder, RECENT)
        if (folder / _LAYOUT).exists() and not self.orders.unapplied:
            with closing(Workspace.open(folder)) as workspace:
                if not workspace.copy.exists() or workspace.snapshot() != workspace.base:
                    return _kept("run", folder, "it is not in the log, and may hold an unapplied change")
        return self.orders.free("leftovers", folder.name, [folder], "it never started")

    def _old(self, folder: Path) -> Item:
        run, trace = folder.name, self.store.trace(folder.name)
        events = [event for log, _, event in trace if log == run]
        if Journal.load(folder / "applied.json").pending:
            return _kept("run", folder, "an apply or undo was cut off; run it again")
        with closing(Workspace.open(folder)) as workspace:
            if _was_killed(events) and workspace.copy.exists():
                workspace.narrow(settings_of(events), RunLog(self.store, run, runs.ignore))
                events.append(Snapshot(workspace.snapshot()))
            attempts = [event.tree for log, _, event in trace if log != run and isinstance(event, Snapshot)]
            is_unapplied, reason = _standing(events, attempts, (folder / "forks").exists())
            if not (is_unapplied or last(events, Discarded)) and _has_abandoned_work(events, workspace):
                is_unapplied, reason = True, "unapplied: it has checkpoints that were rewound past"
            if is_unapplied and not self.orders.unapplied:
                return _kept("run", folder, reason)
            if not self.orders.dry_run:
                _keep_record(folder, events, workspace)
        return self.orders.free("run", run, _prunable(folder), reason)


def _standing(events: Sequence[Event], attempts: Sequence[str], has_forks: bool) -> tuple[bool, str]:
    """Whether the run holds work that the user's folder lacks, and how it stands in words."""
    decisions = [event for event in events if isinstance(event, Applied | Undone)]
    if last(events, Discarded):
        return False, "discarded"
    if decisions and isinstance(decisions[-1], Undone):
        return True, "unapplied: its apply was undone"
    if {tree_of(events), ending(events).tree} != {delivered_of(events)}:
        return True, "unapplied: it has work newer than its last apply" if decisions else "unapplied"
    if (has_forks and _was_killed(events)) or (not decisions and set(attempts) - {base_of(events)}):
        return True, "unapplied: its attempts may hold work"
    return False, "applied" if decisions else "it changed nothing"


def _has_abandoned_work(events: Sequence[Event], workspace: Workspace) -> bool:
    lineage = Lineage(events, workspace)
    abandoned = set(lineage.marks) - set(lineage.head.line())
    return any(lineage.now(mark) != lineage.delivered for mark in abandoned)


def _keep_record(folder: Path, events: Sequence[Event], workspace: Workspace) -> None:
    """The patch has to fit the user's folder. The review holds the whole change only where that is another."""
    summary = review(folder.name, events, workspace)
    start = delivered_of(events) if summary.pending else base_of(events)
    _save(folder / runs.PATCH, workspace.diff(start, ending(events).tree))
    summary = summary if summary.pending else msgspec.structs.replace(summary, diff="")
    _save(folder / runs.REVIEW, msgspec.json.encode(summary))


def _is_marked(folder: Path) -> bool:
    return os.path.isfile(folder / runs.MARKER)


def _was_killed(events: Sequence[Event]) -> bool:
    return last(events, RunEnded, after=(Continued,)) is None


def _prunable(folder: Path) -> list[Path]:
    """The layout goes first, since nothing opens a workspace without it."""
    paths = (path for path in folder.iterdir() if path.name not in (runs.REVIEW, runs.PATCH))
    return sorted(paths, key=lambda path: path.name != _LAYOUT)


def _save(path: Path, data: bytes) -> None:
    """Whole and on the disk, because the only other record is about to be deleted."""
    with (draft := path.with_suffix(".tmp")).open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _kept(kind: Kind, folder: Path, reason: str) -> Item:
    return Item(kind, folder.name, size([folder]), False, reason)
