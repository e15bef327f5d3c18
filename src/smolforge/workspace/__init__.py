"""A private copy of the project, its snapshots, and the one way back into the user's folder."""

import os
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from smolforge.events import FileChange, Settings
from smolforge.seams import Files, Log, Mount, SmolforgeError, UsageError
from smolforge.workspace.copies import STREAMED, WorkingCopy, furnish
from smolforge.workspace.filling import UNFINISHED, Filling
from smolforge.workspace.folder import Folder, delete
from smolforge.workspace.intake import refuse_unfit, take_in
from smolforge.workspace.layout import Layout
from smolforge.workspace.paths import folders_of, is_plain, listed, shown
from smolforge.workspace.repository import Repository
from smolforge.workspace.snapshots import EXECUTABLE, FILE, Entry, Snapshots, Writer, difference

if TYPE_CHECKING:
    from smolforge.workspace.journal import Ledger
    from smolforge.workspace.narrow import NarrowCopy
    from smolforge.workspace.scope import Scope

__all__ = ["Applied", "Workspace"]

_FEW = 300  # files, which are written sooner than git could start on them


class Applied(Struct, frozen=True):
    changed: tuple[str, ...]  # the files that this call wrote or removed
    commit: str | None  # the commit that this call made


class Workspace:
    """A snapshot is named by its git tree id. Only `apply` and `undo` write to `root`."""

    def __init__(self, state: Path, layout: Layout, snapshots: Snapshots, copy: str = "copy") -> None:
        self._state, self._layout, self._snapshots = state, layout, snapshots
        self._working = WorkingCopy(state, layout, snapshots, copy)
        self._narrow: NarrowCopy | None = None  # the same copy, under --read or --write
        self._lock = threading.Lock()
        self._filling: Filling | None = None
        self._checkouts = state / "checkouts"
        self.root = Path(layout.root)
        self.copy = self._working.path
        self.base = layout.base
        self.left_out = tuple(layout.left_out)
        self.mounts: tuple[Mount, ...] = layout.as_mounts()

    @classmethod
    def create(
        cls,
        root: Path,
        state: Path,
        *,
        include: Sequence[str] = (),
        max_mb: int = 2048,
        earlier: Callable[[], Path | None] = lambda: None,
        wait: bool = True,
    ) -> "Workspace":
        """Copy the project into `state`, a fresh folder. `include` has globs of ignored files to mount.

        `earlier` finds the state of another run of the project, to share unchanged files with. Without `wait`, the
        copy of a large project may lack files until `finish_copy` is called.
        """
        root, state = Path(os.path.realpath(root)), state.resolve()
        refuse_unfit(root)
        with _explained(f"copy the project into {state}"):
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if (state / "snapshots").exists():
                raise UsageError(f"{state} already holds a workspace. Use a fresh folder.")
            with ExitStack() as on_failure:
                for name in ("copy", "snapshots", "template", "history", UNFINISHED):
                    on_failure.callback(delete, state / name)
                snapshots = Snapshots(state / "snapshots")
                layout, scan = take_in(root, state, snapshots, tuple(include), max_mb, earlier)
                workspace = cls(state, layout, snapshots)
                on_failure.callback(workspace.close)
                if len(scan.files) <= _FEW and scan.size <= STREAMED:
                    workspace._working.fill()
                else:
                    workspace._filling = Filling(state, snapshots, workspace._working, layout.base)
                if wait or any(f"/{path}".endswith("/pyvenv.cfg") for path in scan.files):  # a launch looks for these
                    workspace.finish_copy()
                on_failure.pop_all()
        return workspace

    @classmethod
    def open(cls, state: Path) -> "Workspace":
        state = state.resolve()
        return cls(state, Layout.load(state), Snapshots(state / "snapshots"))

    @classmethod
    def rebuild(cls, state: Path, description: bytes, pack: bytes) -> "Workspace":
        """Make a workspace in `state` from another machine's `description` and a pack that holds its base."""
        from smolforge.workspace.transfer import rebuild

        with _explained(f"set the project up in {state}"):
            rebuild(state, description, pack)
        return cls.open(state)

    def description(self) -> bytes:
        from smolforge.workspace.transfer import describe

        return describe(self._layout)

    def pack(self, trees: Sequence[str], known: Sequence[str] = ()) -> bytes:
        """These snapshots, for a workspace that has the `known` ones."""
        from smolforge.workspace.transfer import pack

        return pack(self._snapshots, trees, known)

    def unpack(self, pack: bytes, trees: Sequence[str]) -> None:
        """Take in a pack. Raises SmolforgeError unless these snapshots are then whole and stay in the project."""
        from smolforge.workspace.transfer import unpack

        unpack(self._snapshots, pack, trees, self.base)

    def fork(self, number: int) -> "Workspace":
        """A further copy with the same snapshots, which `restore` makes. Another thread may work in it."""
        fork = Workspace(self._state, self._layout, self._snapshots, f"forks/{number}")
        if self.scope:
            fork._narrow_to(self.scope)
        return fork

    def aside(self, folder: Path) -> "Workspace":
        """The same snapshots, with an empty copy and all checkouts in this folder, where the run never looks."""
        aside = Workspace(self._state, self._layout, self._snapshots, str(folder.resolve() / "copy"))
        aside._checkouts = aside.copy.with_name("checkouts")
        aside.copy.mkdir()
        return aside

    def narrow(self, settings: Settings, log: Log) -> None:
        """Hold the copy and its snapshots to --read and --write. This comes before any snapshot or restore."""
        if settings.read or settings.write:
            from smolforge.workspace.scope import Scope, check_globs

            self.finish_copy()
            check_globs("--read", settings.read, str(self.root))
            check_globs("--write", settings.write, str(self.root))
            with _explained("narrow the project to --read and --write"):
                self._narrow_to(Scope(settings, self._snapshots, self.base, log)).begin()

    def _narrow_to(self, scope: "Scope") -> "NarrowCopy":
        from smolforge.workspace.narrow import NarrowCopy

        self._working = self._narrow = NarrowCopy(self._state, self._layout, self._snapshots, str(self.copy), scope)
        return self._narrow

    @property
    def scope(self) -> "Scope | None":
        return self._narrow.scope if self._narrow else None

    def may_change(self, path: str) -> bool:
        return not (self.scope and self.scope.locks(path))

    def confine(self, tree: str) -> str:
        """A snapshot like `tree`, in which all that the model may not change is as the user has it now."""
        return self._narrow.confine(tree) if self._narrow else tree

    def seen(self, tree: str) -> str:
        """A snapshot like `tree`, without the files that are hidden from the model."""
        return self._narrow.seen(tree) if self._narrow else tree

    def put_back(self) -> tuple[str, ...]:
        """The files outside the scope that snapshots have found changed and put back, since this was last asked."""
        return self._narrow.put_back() if self._narrow else ()

    def copy_mounts(self, *, sealed: bool) -> tuple[Mount, ...]:
        """`mounts` as the model may see them. With `sealed`, some files outside its scope are made read-only."""
        if self._narrow is None:
            return self.mounts
        return self._narrow.mounts + (self._narrow.seals() if sealed else ())

    @property
    def is_copied(self) -> bool:
        return self.copy != self._state / "copy" or not (self._state / UNFINISHED).exists()

    def finish_copy(self) -> None:
        """Wait until the copy has every file. Where git failed, or the run was killed first, write them here."""
        with self._lock, _explained(f"copy the project into {self._state}"):
            if not self.is_copied:
                if not (self._filling and self._filling.has_worked()):
                    self._working.restore(self.base)
                shutil.rmtree(self._state / UNFINISHED)

    def snapshot(self, *, quick: bool = False) -> str:
        """The copy as it is now. In a large one, a `quick` look can miss a rare kind of write: never judge by it."""
        if not self.is_copied:  # whatever could change it waits for it first
            return self.base
        with self._lock, _explained("record the project's files"):
            return self._working.glance() if quick and not self._narrow else self._working.snapshot()

    def restore(self, tree: str) -> None:
        """Make the copy equal a snapshot, in place. Ignored files stay."""
        self.finish_copy()
        with self._lock, _explained("restore the project's files"):
            self._working.restore(tree)

    def files(self, tree: str) -> Files:
        return self._snapshots.files(tree)

    def derive(self, tree: str, changes: Mapping[str, bytes | None]) -> str:
        """A snapshot like `tree` with these files written or, for None, removed. They displace what is in the way."""
        if unfit := [path for path in changes if not is_plain(path)]:
            raise UsageError(f"Not a path in the project: {listed(unfit)}. Use a relative path outside .git.")
        files = self._snapshots.files(tree)
        old = self._snapshots.listing(tree)
        named = {files.spelling(path): data for path, data in changes.items()}
        written = {path: data for path, data in named.items() if data is not None}
        needed, inside = folders_of(written), tuple(f"{path}/" for path in written.keys() & folders_of(old))
        if clashing := sorted(needed & written.keys()):
            raise UsageError(f"{listed(clashing)} cannot be both a file and a folder. Rename one of the two.")
        gone = needed | named.keys()
        listing = {path: entry for path, entry in old.items() if path not in gone and not path.startswith(inside)}
        with Writer(self._snapshots) as writer:
            for path, data in written.items():
                executable = path in old and old[path].mode == EXECUTABLE
                listing[path] = Entry(EXECUTABLE if executable else FILE, writer.add(data))
            return writer.tree(tree, listing)

    def pick(self, tree: str, source: str, paths: Collection[str]) -> str:
        """A snapshot like `tree`, in which these paths are as `source` has them."""
        listing = dict(self._snapshots.listing(tree))
        for path, entry in difference(listing, self._snapshots.listing(source)).items():
            if shown(path) in paths and entry:
                listing[path] = entry
            elif shown(path) in paths:
                del listing[path]
        if clashing := sorted(folders_of(listing) & listing.keys()):
            raise UsageError(
                f"{listed(clashing)} would be both a file and a folder. Choose the file and all that is in the folder."
            )
        with Writer(self._snapshots) as writer:
            return writer.tree(tree, listing)

    def entries(self, tree: str, *, only: str | None = None) -> Iterator[tuple[str, int, bytes]]:
        """Each path with its mode, as `stat` gives it, and its content, which for a link is the target."""
        for path, entry in sorted(self._snapshots.listing(tree).items()):
            if only in (None, shown(path)):
                yield shown(path), int(entry.mode, 8), self._snapshots.read(entry.blob)

    def changes(self, a: str, b: str) -> tuple[FileChange, ...]:
        old = self._snapshots.listing(a)
        return tuple(
            FileChange(shown(path), "deleted" if entry is None else "modified" if path in old else "added")
            for path, entry in sorted(difference(old, self._snapshots.listing(b)).items())
        )

    def diff(self, a: str, b: str) -> bytes:
        """A patch for `git apply`."""
        return self._snapshots.diff(a, b)

    def comparison(self, a: str, b: str) -> bytes:
        """A patch for reading: renames are found, and the content of binary files and those over 8 MB is left out."""
        return self._snapshots.comparison(a, b)

    def sizes(self, blobs: Sequence[str]) -> list[int]:
        return self._snapshots.sizes(blobs)

    def blob(self, blob: str) -> bytes:
        """The content that a `comparison` names on an index line."""
        return self._snapshots.read(blob)

    @contextmanager
    def checkout(self, tree: str) -> Iterator[Path]:
        """A temporary folder that holds a snapshot, to be used in place of `copy`."""
        path = self._checkouts / os.urandom(6).hex()
        try:
            with _explained("check out the project's files"):
                path.mkdir(parents=True)
                with Folder(path) as folder:
                    for name, entry in self._snapshots.listing(tree).items():
                        folder.create(name, entry.mode, self._snapshots.read(entry.blob))
                    furnish(folder, self._layout, self._state)
            yield path
        finally:
            delete(path)

    def revision(self, rev: str) -> str:
        """The project at one of the user's commits; for a branch, at the commit where HEAD left it."""
        from smolforge.workspace.revision import import_revision

        repository = Repository.find(self.root)
        if repository is None:
            raise UsageError(
                f"{self.root} is not in a git repository that you can use, so there is no {rev} to compare with. "
                "Run `git status` there to see why."
            )
        with _explained(f"read {rev}"):
            return import_revision(repository, rev, self._snapshots, self.base, self._state)

    def apply(
        self,
        old: str,
        new: str,
        *,
        message: str | None = None,
        since: str | None = None,
        ledger: "Ledger | None" = None,
    ) -> Applied:
        """Bring the change from `old` to `new` into the user's folder, whole or not at all. `message` commits it."""
        from smolforge.workspace.apply import Applier

        with _explained(f"apply the change to {self.root}"):
            changed, commit = Applier(self._state, self._layout, self._snapshots, ledger).apply(
                old, new, message, since
            )
        return Applied(tuple(map(shown, changed)), commit)

    def undo(self, ledger: "Ledger | None" = None) -> tuple[str, ...]:
        """Reverse the latest apply that is not yet undone, and name the files that this changed."""
        from smolforge.workspace.apply import Applier

        with _explained(f"undo the change in {self.root}"):
            return tuple(map(shown, Applier(self._state, self._layout, self._snapshots, ledger).undo()))

    def settle(self, ledger: "Ledger") -> None:
        """Put the user's folder in order, if an apply or undo was cut off."""
        from smolforge.workspace.apply import Applier

        with _explained(f"put {self.root} in order"):
            Applier(self._state, self._layout, self._snapshots, ledger).settle()

    def folder_now(self) -> str:
        """A snapshot of the user's folder as it is now."""
        from smolforge.workspace.sync import take_again

        with _explained(f"read {self.root}"):
            now = take_again(self._state, self._layout, self._snapshots)
        if self.scope:
            self.scope.meet(now)
        return now

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, tuple[str, ...]]:
        """Both changes to `base` in one snapshot, and the files in which they clash. There `theirs` wins."""
        from smolforge.workspace.sync import merge_trees

        with _explained("merge two states of the project"):
            return merge_trees(self._state, self._snapshots, base, ours, theirs)

    def branch(self, name: str, base: str, steps: Sequence[tuple[str, str]]) -> tuple[str, ...]:
        """Make a branch in the user's repository with a commit for each snapshot and message, and name the commits."""
        from smolforge.workspace.branch import make_branch

        with _explained(f"make the branch {name}"):
            return make_branch(self._state, self._layout, self._snapshots, name, base, steps)

    def discard_copy(self) -> None:
        """Free the copy, and any checkout or fork that a killed run left. `restore` brings the copy back."""
        with self._lock:
            self._stop_filling()
            self._working.unwatch()
            delete(self.copy)
            if self.copy.parent == self._state:  # a fork leaves the others' alone
                delete(self._checkouts)
                delete(self._state / "forks")

    def close(self) -> None:
        self._stop_filling()
        self._working.unwatch()
        self._snapshots.close()

    def _stop_filling(self) -> None:
        if self._filling:
            self._filling.stop()
        self._filling = None


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({shown(os.fsdecode(error.filename))})" if isinstance(error.filename, str | bytes) else ""
        raise SmolforgeError(
            f"Cannot {action}: {error.strerror or error}{where}. Check permissions and free space, then retry."
        ) from error
