"""Sending a sandbox its files, and keeping the writable ones in step in both directions."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.hosted.cargo import Cargo, below
from smolforge.sandboxes.hosted.intake import Intake
from smolforge.sandboxes.hosted.link import Link
from smolforge.sandboxes.hosted.remote.folder import Folder
from smolforge.sandboxes.hosted.remote.tree import LEFT, Change, Tree, cost, read_batch, take_batch
from smolforge.sandboxes.session import MB
from smolforge.seams import Mount, SandboxError, SandboxSpec

_PATIENCE = 600.0  # seconds for one batch, the first of which follows a look at every file


class Mirror:
    def __init__(self, link: Link, spec: SandboxSpec, cargo: Cargo) -> None:
        self._link, self._cargo = link, cargo
        self._limit = spec.limits.disk_mb * MB
        self._whole = spec.hosts is not None  # an install's result is made of what is otherwise left there
        self._trees = [Tree(Folder(str(mount.source)), cargo.apart(mount), whole=self._whole) for mount in cargo.shared]
        self._ceiling = 0
        self._told: list[str] = []

    def describe(self) -> list[wire.Field]:
        """For the relay: whether all travels, where mounts go, and each shared folder with what stays apart."""
        folders = (wire.pack(str(mount.target), *self._cargo.apart(mount)) for mount in self._cargo.shared)
        targets = (str(mount.target) for mount in (*self._cargo.built, *self._cargo.given))
        return [int(self._whole), wire.pack(*targets), *folders]

    def begin(self, mounts: Sequence[Mount]) -> list[str]:
        """Send the shared folders and these mounts, and say what had to be left out."""
        self.push()
        self._ceiling = self._size() + self._limit
        gaps = []
        for mode in ("scratch", "read"):
            failures = self._put(mode, (c for mount in mounts if mount.mode == mode for c in self._contents(mount)))
            gaps += [f"mount: /{path} is left out: {why}" for path, why in failures[:5]]
        return gaps

    def push(self) -> None:
        for number, tree in enumerate(self._trees):
            try:
                failures = self._put(str(number), tree.changes(math.inf))
            except OSError as error:
                gone = SandboxError(f"Cannot read {tree.folder.path}: {error.strerror}. Resume the run to remake it.")
                raise self._link.fail(gone) from error
            if failures:
                path, why = failures[0]
                raise self._link.fail(SandboxError(f"Cannot write {path} in the sandbox: {why}. Check its free space."))

    def pull(self) -> list[str]:
        """Bring changes back. Names a few that do not fit, unless the last call named the same."""
        left = [path for number in range(len(self._trees)) for path in self._pull(number)]
        told, self._told = self._told, left
        return [] if left == told else left

    def _pull(self, number: int) -> list[str]:
        tree = self._trees[number]
        intake = Intake(tree, self._ceiling - self._size() + sum(map(cost, tree.known.values())))
        try:
            batch = self._link.ask("get", number, intake.room, patience=_PATIENCE)
            while True:
                for change in read_batch(batch):
                    intake.take(change)
                if len(batch) < 2 or batch[0] == b"0":
                    return intake.left
                batch = self._link.ask("more", patience=_PATIENCE)
        except ValueError as error:
            raise self._link.fail(SandboxError(f"The sandbox sent {error}, so it was given up.")) from error
        except OSError as error:
            problem = f"Cannot bring back the sandbox's changes: {error}. Check the free space here and there."
            raise self._link.fail(SandboxError(problem)) from error
        finally:
            with suppress(OSError):
                tree.abandon()

    def _size(self) -> int:
        return sum(cost(entry) for tree in self._trees for entry in tree.known.values())

    def _put(self, name: str, changes: Iterable[Change]) -> list[tuple[str, str]]:
        pending = map(self._sendable, changes)
        failures: list[tuple[str, str]] = []
        while len(batch := take_batch(pending)) > 1:
            texts = [os.fsdecode(text) for text in self._link.ask("put", name, *batch, patience=_PATIENCE)]
            failures += zip(texts[::2], texts[1::2], strict=False)
        return failures

    def _sendable(self, change: Change) -> Change:
        if change.kind == LEFT:
            raise self._link.fail(SandboxError(f"{change.path[:200]}… lies too deep to send. Move it, or ignore it."))
        return change

    def _contents(self, mount: Mount) -> Iterator[Change]:
        name = mount.source.name
        hidden = (f"{name}/{path}" for path in below(self._cargo.hidden, mount.source))
        tree = Tree(Folder(str(mount.source.parent)), hidden, whole=self._cargo.is_built(mount))
        for change in tree.changes(self._limit, name):
            if change.kind == LEFT:
                raise SandboxError(
                    f"{mount.source} is too large or too deep to send: the disk limit is {self._limit // MB:,} MB. "
                    "Raise `disk_mb`, or leave it out."
                )
            yield change._replace(path=str(mount.target.relative_to(Path("/"))) + change.path.removeprefix(name))
