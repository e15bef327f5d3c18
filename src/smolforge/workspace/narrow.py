"""A copy under --read or --write: it lacks the hidden files, and its snapshots hold no change outside the scope."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from smolforge.seams import Mount
from smolforge.text import decode
from smolforge.workspace import history, mounts
from smolforge.workspace.copies import WorkingCopy, furnish
from smolforge.workspace.folder import WRITE, Folder, delete
from smolforge.workspace.ignore import literal
from smolforge.workspace.layout import Layout
from smolforge.workspace.paths import shown
from smolforge.workspace.scan import Scanner
from smolforge.workspace.scope import Scope, check_found
from smolforge.workspace.snapshots import EMPTY_TREE, LINK, Edits, Listing, Snapshots, Writer, difference

_ROUNDS = 4  # of putting back: ignore files come first, and a running command may never stop
_MOST_SEALS = 64  # each is a mount, which every opening of the sandbox pays for
_OWN = "narrow"  # the folder in the run's state with the history that hides what --read does


class NarrowCopy(WorkingCopy):
    def __init__(self, state: Path, layout: Layout, snapshots: Snapshots, name: str, scope: Scope) -> None:
        super().__init__(state, layout, snapshots, name)
        self.scope = scope
        self._put_back: set[str] = set()
        self._placed: Listing | None = None  # what a restore has just written, which is none of the model's doing
        self._settled: tuple[str, tuple[str, int], str] | None = None  # the copy, the scope's state, the snapshot
        self._scanned_for: tuple[str, int] | None = None
        self._views: dict[tuple[str, int], str] = {}
        self._furniture, self.mounts = layout, layout.as_mounts()
        if scope.read:
            root = Path(layout.root)
            self.mounts = mounts.narrowed(root, self.mounts, scope.names)
            inside = [mount for mount in self.mounts if mount.target.is_relative_to(root)]
            self._furniture = replace(
                layout,
                empty_folders=[folder for folder in layout.empty_folders if scope.names(f"{folder}/")],
                mount_points={str(mount.target.relative_to(root)): mount.source.is_dir() for mount in inside},
            )
            self.mounts += (Mount(state / _OWN / "template" / "objects", history.OBJECTS),)

    def begin(self) -> None:
        """Remake a whole copy as the model may see it, unless that was done when the run started."""
        if not self.scope.read or (self._state / _OWN).exists():
            return
        base, root = self.scope.base, Path(self._layout.root)
        found = [*self._snapshots.listing(base), *mounts.files_in(root, self._layout.as_mounts())]
        check_found(self.scope.read, found, self._layout.root)
        history.isolate(self._state / _OWN / "template", self._snapshots, self.seen(base))
        history.exclude(self._state / _OWN / "template", list(self._furniture.mount_points))
        delete(self.path)
        self.restore(base)

    def snapshot(self) -> str:
        if (state := self.scope.state) != self._scanned_for:
            self._scanned_for, self._scanner = state, None
        placed, self._placed = self._placed, None
        for _ in range(_ROUNDS):
            found = super().snapshot()
            if self._settled and self._settled[:2] == (found, state):
                return self._settled[2]
            present = self._snapshots.listing(found)
            confined = self.scope.confined(present)
            strays = difference(present, self._placeable(self.scope.seen(confined)))
            if not strays:
                break
            # What an edited ignore file has brought to light may be build output, which must stay.
            strays = {path: entry for path, entry in strays.items() if _is_ignore_file(path)} or strays
            self._put_back.update(path for path in strays if placed is None or placed.get(path) != present.get(path))
            self._undo(strays)
        tree = self._stored(self._settled[2] if self._settled else state[0], confined)
        self._settled = None if strays else (found, state, tree)
        return tree

    def restore(self, tree: str) -> None:
        """The user's edits arrive this way before the log has the new base, so only the next snapshot judges them."""
        super().restore(tree)
        self._placed = self._wanted(tree)
        self._put_back.clear()

    def confine(self, tree: str) -> str:
        return self._stored(tree, self.scope.confined(self._snapshots.listing(tree)))

    def seen(self, tree: str) -> str:
        """The snapshot without its hidden files."""
        if not self.scope.read:
            return tree
        if (key := (tree, self.scope.state[1])) not in self._views:
            near = next(reversed(self._views.values()), EMPTY_TREE)
            self._views[key] = self._stored(near, self.scope.seen(self._snapshots.listing(tree)))
        return self._views[key]

    def put_back(self) -> tuple[str, ...]:
        paths, self._put_back = self._put_back, set()
        return tuple(sorted(map(shown, paths)))

    def seals(self) -> tuple[Mount, ...]:
        """Read-only mounts for the locked files nearest the top. A folder stays open, for the build output in it."""
        if not self.scope.write:
            return ()
        locked = sorted(filter(self.scope.locks, self._wanted(self.scope.base)), key=lambda p: (p.count("/"), p))
        places = ((self.path / path, path) for path in locked[:_MOST_SEALS] if shown(path) == path)
        root = Path(self._layout.root)
        return tuple(Mount(place, root / path) for place, path in places if mounts.is_plain_file(place))

    def _stored(self, near: str, listing: Listing) -> str:
        with Writer(self._snapshots) as writer:
            return writer.tree(near, listing)

    def _undo(self, strays: Edits) -> None:
        with Folder(self.path, WRITE) as folder:
            for path, entry in sorted(strays.items(), key=lambda stray: stray[1] is not None):
                with suppress(OSError):  # a running command is in the way, but the snapshot does not depend on this
                    self._put(folder, path, entry)

    def _wanted(self, tree: str) -> Listing:
        return super()._wanted(self.seen(tree))

    def _furnish(self, folder: Folder) -> None:
        furnish(folder, self._furniture, self._state / _OWN if self.scope.read else self._state)

    def _make_scanner(self, max_mb: int) -> Scanner:
        base = self._snapshots.listing(self.scope.base)
        outer = [("", "\n".join(self._hidden_rules(base))), *self._layout.outer_ignores]
        scanner = Scanner(outer, [*self._layout.private, *self._layout.mount_points], max_mb)
        for paths in (self._snapshots.listing(self._layout.base), base, self._pinned):
            scanner.track(paths)
        return scanner

    def _hidden_rules(self, base: Listing) -> Iterator[str]:
        """The ignore files that the copy lacks still hold. These are their lines, as if written at the top."""
        for path in sorted(filter(_is_ignore_file, base), key=len):
            if not self.scope.hides(path) or base[path].mode == LINK:
                continue
            folder = path.rpartition("/")[0]
            for line in decode(self._snapshots.read(base[path].blob)).split("\n"):
                glob = line.removeprefix("!")
                if not folder:
                    yield line
                elif glob.strip(" /") and not line.startswith("#"):
                    below = glob.removeprefix("/") if "/" in glob.rstrip(" /") else f"**/{glob}"
                    yield f"{'!' * (glob != line)}{literal(folder)}/{below}"


def _is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"
