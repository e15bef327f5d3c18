"""Writes a change into the user's folder, or takes it out again, whole or not at all."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from smolforge.seams import ConflictError, UsageError
from smolforge.workspace import commit
from smolforge.workspace.folder import TEMPORARY, Folder, delete
from smolforge.workspace.journal import Change, Journal, Ledger
from smolforge.workspace.layout import Layout
from smolforge.workspace.merge import Step, current, plan
from smolforge.workspace.paths import folders_of, is_plain, listed, parents, shown
from smolforge.workspace.repository import Repository
from smolforge.workspace.snapshots import Snapshots, difference


class Applier:
    def __init__(self, state: Path, layout: Layout, snapshots: Snapshots, ledger: Ledger | None = None) -> None:
        self._state, self._layout, self._snapshots, self._ledger = state, layout, snapshots, ledger
        self._root = Path(layout.root)

    def apply(self, old: str, new: str, message: str | None, since: str | None = None) -> tuple[list[str], str | None]:
        """The commit holds the change from `since`, if more than this is not yet committed."""
        wanted = self._wanted(old, new)
        uncommitted = [] if message is None else self._wanted(since or old, new)
        if message is not None and not message.strip():
            raise UsageError("The commit message is empty. Give one, or apply without --commit.")
        if not wanted and not uncommitted:
            return [], None
        with self._locked() as (folder, journal, made_root):
            self._recover(folder, journal)
            earlier = next((each for each in journal.applied[-1:] if each.new == new and old in (each.old, new)), None)
            if earlier and wanted and all(current(folder, step.path) == step.before for step in earlier.steps):
                earlier = None  # the user has taken it all out by hand
            steps = [] if earlier else self._plan(folder, wanted, "since the run began", "Revise the run, or ")
            change = Change(old, new, steps, _missing_folders(folder, steps), made_root)
            with self._repository(needed=bool(uncommitted) and not (earlier and earlier.commit)) as repository:
                if repository and message:
                    change.committing = commit.prepare(repository, self._snapshots, uncommitted, message)
                if not steps and not change.committing:
                    return [], None
                with self._transaction(folder, journal, change):
                    self._write(folder, steps)
                    for step in steps:
                        if step.after is None:
                            all(map(folder.remove_if_empty, parents(step.path)))
                    if repository and change.committing:
                        try:
                            commit.make(repository, change.committing, self._state)
                        except commit.RefusedError:
                            self._roll_back(folder, change, force=True)  # a hook may have reformatted the files
                            raise
            return _paths(change), change.commit

    def undo(self) -> list[str]:
        with self._locked() as (folder, journal, _):
            cut = journal.pending
            if cut and self._recover(folder, journal) == cut.is_undo and (cut.steps or cut.is_undo):
                return _paths(cut)  # to finish an undo, or to take back half an apply, is all that was asked
            if not journal.applied:
                raise UsageError("Nothing from this run is applied, so there is nothing to undo.")
            last = journal.applied[-1]
            steps = self._plan(folder, [step.reversed() for step in last.steps], "since the apply", "")
            change = Change(last.new, last.old, steps, _missing_folders(folder, steps), is_undo=True)
            with self._transaction(folder, journal, change):
                self._write(folder, steps)
            return _paths(change)

    def settle(self) -> None:
        """Put the folder in order, if an apply or undo was cut off."""
        if self._journal().pending:
            with self._locked() as (folder, journal, _):
                self._recover(folder, journal)

    def _journal(self) -> Journal:
        return Journal.load(self._state / "applied.json")

    def _wanted(self, old: str, new: str) -> list[Step]:
        before, private = self._snapshots.listing(old), set(self._layout.private)
        edits = difference(before, self._snapshots.listing(new))
        if barred := [path for path in edits if not is_plain(path) or private.intersection((path, *parents(path)))]:
            raise _conflict("The change reaches into git's or smolforge's own files", barred, "Discard the run.")
        return [Step(path, before.get(path), entry) for path, entry in edits.items()]

    def _plan(self, folder: Folder, wanted: Sequence[Step], since: str, other_way: str) -> list[Step]:
        steps, conflicts = plan(folder, self._snapshots, wanted)
        if conflicts:
            way_out = f"{other_way}set your version aside and retry.".capitalize()
            raise _conflict(f"Your own files are in the way, or have clashing edits {since}", conflicts, way_out)
        return steps

    @contextmanager
    def _locked(self) -> Iterator[tuple[Folder, Journal, list[str]]]:
        """The lock is on the folder itself, so it needs no file there and binds every smolforge on the machine."""
        made = [str(path) for path in (self._root, *self._root.parents) if not path.exists()]
        try:
            while True:
                self._root.mkdir(parents=True, exist_ok=True)
                with Folder(self._root) as folder:
                    fcntl.flock(folder.descriptor(""), fcntl.LOCK_EX)
                    if os.fstat(folder.descriptor("")).st_nlink == 0:  # whoever held the lock removed the folder
                        continue
                    try:
                        yield folder, self._journal(), made
                    finally:
                        _remove_empty(made)
                    return
        except FileExistsError as error:
            raise UsageError(f"{error.filename} is no longer a folder. Move it away and retry.") from None

    @contextmanager
    def _repository(self, *, needed: bool) -> Iterator[Repository | None]:
        repository = Repository.find(self._root) if needed else None
        if repository or not needed:
            yield repository
            return
        if self._snapshots.listing(self._layout.base) or os.path.lexists(self._root / ".git"):
            raise UsageError(
                f"{self._root} is not in a git repository that you can use, so nothing was written. "
                "Run `git init` and commit your files, or apply without --commit."
            )
        repository = commit.initialize(self._root)
        try:
            yield repository
        finally:
            if not repository.commit_id("HEAD"):
                delete(self._root / ".git")

    @contextmanager
    def _transaction(self, folder: Folder, journal: Journal, change: Change) -> Iterator[None]:
        change.number = self._ledger.count() if self._ledger else None
        journal.pending = change
        journal.save()
        try:
            yield
            self._enter(change)
        except BaseException:
            self._recover(folder, journal)
            raise
        with suppress(OSError):  # the change stands, and the next look at the journal will find that out
            _close(folder, journal, change)

    def _recover(self, folder: Folder, journal: Journal) -> bool:
        """Settle a change that did not finish, and say whether it stands. It does once it is entered or committed."""
        if (change := journal.pending) is None:
            return False
        repository = Repository.find(self._root) if change.committing else None
        if repository and change.committing:
            change.commit = commit.find(repository, change.committing)
        if change.commit or self._is_entered(change):
            if not self._is_entered(change):
                self._enter(change)
            _close(folder, journal, change)
            return True
        self._roll_back(folder, change, force=False)
        journal.pending = None
        journal.save()
        return False

    def _is_entered(self, change: Change) -> bool:
        return bool(self._ledger and change.number is not None and self._ledger.count() > change.number)

    def _enter(self, change: Change) -> None:
        if change.committing and (repository := Repository.find(self._root)):
            change.commit = commit.find(repository, change.committing) or repository.commit_id("HEAD")
            commit.update_index(repository, change.committing)
        if self._ledger:
            self._ledger.enter(change)

    def _roll_back(self, folder: Folder, change: Change, *, force: bool) -> None:
        """Without `force`, what someone has edited since is merged, or left alone if it clashes."""
        for step in change.steps:
            folder.unlink(os.path.join(os.path.dirname(step.path), TEMPORARY))
        # Last first, so that a full disk has room for each file as it had before.
        undone = [step.reversed() for step in reversed(change.steps) if current(folder, step.path) != step.before]
        self._write(folder, undone if force else plan(folder, self._snapshots, undone)[0])
        for path in change.made:
            folder.remove_if_empty(path)

    def _write(self, folder: Folder, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.after is None:
                folder.unlink(step.path)
        for step in steps:
            if step.after:
                for path, is_folder in reversed(list(folder.below(step.path))):
                    if is_folder:
                        folder.remove_if_empty(path)
                data = self._snapshots.read(step.after.blob)
                folder.replace(step.path, step.after.mode, data, step.permissions_after())


def _missing_folders(folder: Folder, steps: Sequence[Step]) -> list[str]:
    """Deepest first."""
    needed = folders_of(step.path for step in steps if step.after)
    replaced = {step.path for step in steps}
    return sorted((path for path in needed if path in replaced or not folder.status(path)), reverse=True)


def _paths(change: Change) -> list[str]:
    return sorted(step.path for step in change.steps)


def _close(folder: Folder, journal: Journal, change: Change) -> None:
    """Note a change that stands."""
    change.committing, last = None, journal.applied[-1] if journal.applied else None
    if last and change.is_undo:
        journal.applied.pop()
        for path in last.made:
            folder.remove_if_empty(path)
        _remove_empty(last.made_root)
    elif last and last.new == change.new and not change.steps:
        last.commit = change.commit
    elif last and (last.old, last.new) == (change.old, change.new):
        journal.applied[-1] = change
    elif change.steps or change.commit:
        journal.applied.append(change)
    journal.pending = None
    journal.save()


def _remove_empty(paths: Sequence[str]) -> None:
    with suppress(OSError):
        for path in paths:
            os.rmdir(path)


def _conflict(cause: str, paths: Sequence[str], way_out: str) -> ConflictError:
    return ConflictError(f"{cause}: {listed(paths)}. Nothing was written. {way_out}", [shown(path) for path in paths])
