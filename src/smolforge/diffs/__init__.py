"""A run's change as data to display: files, hunks, numbered lines and their tokens."""

import codecs
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Literal

from smolforge import config, runs
from smolforge.diffs.painting import lexer_for
from smolforge.diffs.parsing import RawFile, parse
from smolforge.diffs.reading import Reader, unseen
from smolforge.diffs.records import Diff, FileDiff, Hunk, Line, Mode
from smolforge.events import Continued, Rebased, RunEnded, RunStarted, Snapshot, StageStarted, base_of
from smolforge.review import ending
from smolforge.seams import UsageError
from smolforge.store import Store
from smolforge.text import decode
from smolforge.workspace import Workspace
from smolforge.workspace.snapshots import EMPTY_TREE

__all__ = ["Diff", "FileDiff", "Hunk", "Line", "of_run"]

# In lines and in bytes. A file past them is listed without its lines.
MAX_FILE = 10_000, 1 << 20
MAX_IN_ALL = 30_000, 4 << 20
MAX_ALONE = 200_000, 16 << 20
MAX_COMPARED = 8 << 20  # bytes; git takes a larger file for binary

_MODES: dict[str, Mode] = {"100644": "file", "100755": "executable", "120000": "link"}
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def of_run(run: str, *, path: str | None = None, highlight: bool = True) -> Diff:
    """The change as it stands, even while the run goes on. With `path`, that file alone, under higher limits."""
    with closing(Store(config.home())) as store:
        events = store.read(run, RunStarted, Rebased, Snapshot, StageStarted, Continued, RunEnded)
    if not events:
        raise UsageError(f"There is no run {run!r}. `smolforge list --all` shows them all.")
    tree = ending(events).tree
    if left := runs.remains(run):
        return _diff(tree, _only(parse(left[1]), path), path is not None, None, {}, highlight)
    return _between(runs.folder(run), base_of(events), tree, path, highlight)


@lru_cache(maxsize=8)  # snapshots never change
def _between(folder: Path, base: str, tree: str, path: str | None, highlight: bool) -> Diff:
    with closing(Workspace.open(folder)) as workspace:
        files = _only(parse(workspace.comparison(base, tree)), path)
        blobs = [blob for file in files if file.is_binary for blob in (file.old_blob, file.new_blob) if blob]
        sizes = dict(zip(blobs, workspace.sizes(blobs), strict=True)) if blobs else {}
        small = [file for file in files if file.is_binary and _largest(file, sizes) <= MAX_COMPARED]
        _compare_as_text(workspace, small)
        return _diff(tree, files, path is not None, workspace.blob, sizes, highlight)


def _only(files: list[RawFile], path: str | None) -> list[RawFile]:
    if path is not None and not (files := [file for file in files if file.path == path]):
        raise UsageError(f"{path!r} is not part of the change. Give a path as the list of files has it.")
    return files


def _compare_as_text(workspace: Workspace, files: Sequence[RawFile]) -> None:
    """Git takes UTF-16 and UTF-32 for binary, so it is given their text."""
    sides: tuple[dict[str, bytes], dict[str, bytes]] = {}, {}
    for number, file in enumerate(files):
        contents = [workspace.blob(blob) if blob else b"" for blob in (file.old_blob, file.new_blob)]
        if all(data.startswith(_WIDE) or b"\0" not in data for data in contents):
            for side, data in zip(sides, contents, strict=True):
                side[str(number)] = decode(data).encode()
    if sides[0]:
        for text in parse(workspace.comparison(*(workspace.derive(EMPTY_TREE, side) for side in sides))):
            file = files[int(text.path)]
            if not text.is_binary:
                file.is_binary, file.is_wide, file.hunks = False, True, text.hunks
                file.old_blob, file.new_blob = text.old_blob, text.new_blob


def _diff(
    tree: str,
    raw: Sequence[RawFile],
    is_alone: bool,
    read: Callable[[str], bytes] | None,
    sizes: Mapping[str, int],
    highlight: bool,
) -> Diff:
    reader, files = Reader(read), []
    most, (lines_left, bytes_left) = (MAX_ALONE, MAX_ALONE) if is_alone else (MAX_FILE, MAX_IN_ALL)
    for file in raw:
        lines, size = file.count(), sum(len(hunk.body) for hunk in file.hunks)
        omitted: Literal["binary", "too_large"] | None = None
        if lines > min(most[0], lines_left) or size > min(most[1], bytes_left) or _largest(file, sizes) > MAX_COMPARED:
            omitted = "too_large"
        elif file.is_binary:
            omitted = "binary"
        else:
            lines_left, bytes_left = lines_left - lines, bytes_left - size
        old, new = _MODES.get(file.old_mode), _MODES.get(file.new_mode)
        lexer = None if not highlight or file.is_binary or "link" in (old, new) else lexer_for(file.path)
        files.append(
            FileDiff(
                path=file.path,
                status="renamed" if file.old_path else "added" if not old else "modified" if new else "deleted",
                old_path=file.old_path or None,
                added=file.count(b"+"),
                removed=file.count(b"-"),
                old_mode=old,
                new_mode=new,
                language=lexer.name if lexer else "",
                omitted=omitted,
                notes=(*_notes(file, old, new, sizes), *(() if omitted else unseen(file))),
                hunks=() if omitted else reader.hunks(file, lexer),
            )
        )
    return Diff(tree, sum(file.added for file in files), sum(file.removed for file in files), tuple(files))


def _notes(file: RawFile, old: Mode | None, new: Mode | None, sizes: Mapping[str, int]) -> Iterator[str]:
    if "link" in (old, new):
        change = "Now a" if old and old != new == "link" else "No longer a" if new and old != new else "A"
        yield f"{change} symbolic link. The line shown is its target."
    elif new and old != new and "executable" in (old, new):
        yield "Executable." if not old else "Now executable." if new == "executable" else "No longer executable."
    if file.is_wide:
        yield "UTF-16 or UTF-32, compared as text."
    if known := [f"{sizes[blob]:,}" for blob in (file.old_blob, file.new_blob) if blob in sizes]:
        yield f"{' → '.join(known)} bytes."


def _largest(file: RawFile, sizes: Mapping[str, int]) -> int:
    return max(sizes.get(file.old_blob, 0), sizes.get(file.new_blob, 0))
