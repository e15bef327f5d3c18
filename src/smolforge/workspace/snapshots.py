"""The private git repository that holds every snapshot, byte for byte and borrowing nothing."""

import hashlib
import os
import re
import subprocess
import threading
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

from smolforge.workspace import packs
from smolforge.workspace.git import Git, GitError, make_repository, quoted, records
from smolforge.workspace.paths import shown

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

_CONFIG = "[core]\nbare = true\ncompression = 1\nbigFileThreshold = 8m\nfsync = none\n[gc]\nauto = 0\n"
_LISTINGS_KEPT = 8


class Entry(NamedTuple):
    mode: str
    blob: str


Listing = Mapping[str, Entry]
Edits = Mapping[str, Entry | None]


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def difference(old: Listing, new: Listing) -> dict[str, Entry | None]:
    """The edits that turn one listing into the other."""
    edits: dict[str, Entry | None] = {path: None for path in old if path not in new}
    edits.update((path, entry) for path, entry in new.items() if old.get(path) != entry)
    return edits


def parse_tree(output: bytes) -> dict[str, Entry]:
    """Read `git ls-tree -r -z`."""
    rows = (record.partition("\t") for record in records(output))
    return {path: Entry(head[:6], head.rpartition(" ")[2]) for head, _, path in rows}


class Snapshots:
    def __init__(self, git_dir: Path) -> None:
        if not git_dir.exists():
            make_repository(git_dir, _CONFIG)
        self.objects = git_dir / "objects"
        self.packs = self.objects / "pack"
        self.places: dict[str, packs.Place] = {}  # of the blobs that can be read without git
        self.git = Git.private(git_dir)
        self._listings: dict[str, Listing] = {}
        self._files: tuple[str, SnapshotFiles] | None = None
        self._reader: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self.packing = threading.Lock()  # git refuses to finish two equal packs at once

    def listing(self, tree: str) -> Listing:
        if tree == EMPTY_TREE:
            return {}
        found = self._listings.get(tree)
        if found is None:
            found = parse_tree(self._on_trees(("ls-tree", "-r", "-z"), tree))
        self.remember(tree, found)
        return found

    def files(self, tree: str) -> "SnapshotFiles":
        """The latest is kept, since sorting the paths of a large project takes a while."""
        if (found := self._files) is None or found[0] != tree:
            found = self._files = tree, SnapshotFiles(self, tree)
        return found[1]

    def remember(self, tree: str, listing: Listing) -> None:
        with self._lock:
            self._listings.pop(tree, None)
            self._listings[tree] = listing
            if len(self._listings) > _LISTINGS_KEPT:
                del self._listings[next(iter(self._listings))]

    def diff(self, old: str, new: str) -> bytes:
        return self._on_trees(("diff-tree", "-r", "-p", "--binary", "--no-renames"), old, new)

    def comparison(self, old: str, new: str) -> bytes:
        return self._on_trees(("diff-tree", "-r", "-p", "--full-index", "--find-renames"), old, new)

    def sizes(self, blobs: Sequence[str]) -> list[int]:
        names = "".join(f"{blob}\n" for blob in blobs).encode()
        return list(map(int, self.git.run("cat-file", "--batch-check=%(objectsize)", feed=names).split()))

    def read(self, blob: str) -> bytes:
        if place := self.places.get(blob):
            with suppress(OSError, zlib.error):  # git will say what is wrong
                return packs.read(self.packs, place)
        with self._lock:
            # Put back only after a whole answer: one that was interrupted would be taken for the next.
            reader, self._reader = self._reader, None
            if reader and reader.poll() is not None:  # Ctrl-C reaches it too
                _stop(reader)
                reader = None
            reader = reader or self.git.start("cat-file", "--batch", errors=subprocess.DEVNULL)
            requests, answers = cast(IO[bytes], reader.stdin), cast(IO[bytes], reader.stdout)
            try:
                with suppress(BrokenPipeError):
                    requests.write(f"{blob}\n".encode())
                    requests.flush()
                header = answers.readline().split()
                data = answers.read(int(header[2])) if len(header) == 3 else b""
                if len(header) != 3 or answers.read(1) != b"\n":
                    raise GitError(f"The snapshots in {self.objects.parent} are damaged. Start a new run.")
            except BaseException:
                _stop(reader)
                raise
            self._reader = reader
            return data

    def close(self) -> None:
        with self._lock:
            if self._reader:
                _stop(self._reader)
            self._reader = None

    def _on_trees(self, command: Sequence[str], *trees: str) -> bytes:
        try:
            if all(re.fullmatch("[0-9a-f]{40}", tree) for tree in trees):
                return self.git.run(*command, *trees)
            reason = "not a snapshot id"
        except GitError as error:
            reason = str(error)
        raise GitError(f"Cannot read snapshot {' or '.join(trees)} ({reason}). Check the run, or start a new one.")


class Writer:
    """Adds files, and at most one tree, through a single `git fast-import`. They can be read once it is closed."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self._finish()
        elif self._process:
            _stop(self._process)

    def add(self, data: bytes) -> str:
        self._send(b"blob\ndata %d\n%b\n" % (len(data), data))
        return blob_id(data)

    def add_stream(self, size: int, chunks: Iterable[bytes]) -> str:
        digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
        self._send(b"blob\ndata %d\n" % size)
        for chunk in chunks:
            digest.update(chunk)
            self._send(chunk)
        return digest.hexdigest()

    def tree(self, parent: str, listing: Listing) -> str:
        """Store the listing as a snapshot. The nearer it is to `parent`, the less work that is."""
        return self._tree(parent, difference(self._snapshots.listing(parent), listing), listing)

    def edited(self, parent: str, edits: Edits) -> str:
        """Store the snapshot that these edits make of `parent`."""
        if not edits:
            return parent
        listing = dict(self._snapshots.listing(parent))
        for path, entry in edits.items():
            if entry:
                listing[path] = entry
            else:
                del listing[path]
        return self._tree(parent, edits, listing)

    def _tree(self, parent: str, edits: Edits, listing: Listing) -> str:
        if not edits or not listing:
            return parent if listing else EMPTY_TREE
        self._send(b"commit refs/new\ncommitter smolforge <> 0 +0000\ndata 0\n")
        if parent != EMPTY_TREE:
            self._send(b'M 040000 %b ""\n' % parent.encode())
        for path, entry in sorted(edits.items(), key=lambda edit: edit[1] is not None):  # a file may become a folder
            action = f"M {entry.mode} {entry.blob}" if entry else "D"
            self._send(b"%b %b\n" % (action.encode(), quoted(path)))
        # Nothing is ever pruned here, so no ref is needed, and without one two writers cannot collide.
        self._send(b'ls ""\n\nreset refs/new\n\n')
        tree = self._finish().split()[2].decode()
        self._snapshots.remember(tree, listing)
        return tree

    def _send(self, data: bytes) -> None:
        if self._process is None:
            self._process = self._snapshots.git.start("fast-import", "--quiet", "--depth=0")
        try:
            cast(IO[bytes], self._process.stdin).write(data)
        except BrokenPipeError:
            self._finish()
            raise

    def _finish(self) -> bytes:
        process, self._process = self._process, None
        if process is None:
            return b""
        with self._snapshots.packing:
            output, errors = process.communicate()
        if process.returncode:
            reason = errors.decode(errors="replace").strip().partition("\n")[0]
            raise GitError(f"Cannot store a snapshot in {self._snapshots.objects.parent} ({reason}). Is the disk full?")
        return output


class SnapshotFiles:
    """One snapshot as `seams.Files`."""

    def __init__(self, snapshots: Snapshots, tree: str) -> None:
        self._snapshots = snapshots
        self._listing = snapshots.listing(tree)
        self._spelling = {shown(path): path for path in self._listing if not path.isascii()}

    @cached_property
    def paths(self) -> Sequence[str]:
        return tuple(sorted(map(shown, self._listing)))

    def spelling(self, path: str) -> str:
        """The name on disk of one of `paths`."""
        return self._spelling.get(path) or os.fsdecode(path.encode("utf-8", "surrogateescape"))

    def read(self, path: str) -> bytes | None:
        entry = self._listing.get(self._spelling.get(path, path))
        return self._snapshots.read(entry.blob) if entry and entry.mode != LINK else None

    def digest(self, path: str) -> str | None:
        """A name for the file's content that costs no read."""
        entry = self._listing.get(self._spelling.get(path, path))
        return entry.blob if entry and entry.mode != LINK else None

    def link(self, path: str) -> str | None:
        """Where a link points, as it is written."""
        entry = self._listing.get(self._spelling.get(path, path))
        return shown(os.fsdecode(self._snapshots.read(entry.blob))) if entry and entry.mode == LINK else None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
    process.wait()
