"""Stores a run's first snapshot, sharing with an earlier run the packs in which no file has changed."""

import marshal
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from smolforge.workspace.chores import Chore
from smolforge.workspace.copies import STREAMED, take
from smolforge.workspace.folder import Folder, mode_of
from smolforge.workspace.packs import Pack
from smolforge.workspace.scan import MEGABYTE, Scan, note_unreadable
from smolforge.workspace.snapshots import EMPTY_TREE, FILE, LINK, Entry, Snapshots, Writer

SHARED_FROM = MEGABYTE  # bytes; a smaller pack is written anew, or else small ones would pile up
_PACKS = 32  # for a large project: an edit makes the next run write one of them again
_MOST = 32 * MEGABYTE  # of one pack, since two are in memory at a time
_FILE = "packs.marshal"

_Row = tuple[str, str, str, str, int, int]  # a file's path, stamp, mode and id, and its span in the pack


def store(
    source: Folder, scan: Scan, stamps: Mapping[str, str], snapshots: Snapshots, state: Path, earlier: Path | None
) -> str:
    """`stamps` has the files that would look different if they had changed. `earlier` is another run's state."""
    contents = dict(_shared(earlier, stamps, snapshots.packs)) if earlier else {}
    known = {row[0] for rows in contents.values() for row in rows}
    listing: dict[str, Entry] = {}
    with Writer(snapshots) as writer:
        for path, status in scan.files.items():
            if status.st_size > STREAMED and (entry := take(source, scan, path, writer, None)):
                listing[path] = entry
    wanted = [path for path, status in scan.files.items() if status.st_size <= STREAMED and path not in known]
    wanted.sort(key=lambda path: path not in stamps)  # just-written files together, as their packs cannot be shared
    saving: list[tuple[Chore[str], list[_Row]]] = []
    for pack, rows in _packed(source, scan, wanted, stamps):
        if saving:
            saving[-1][0].result()
        saving.append((Chore(pack.save, snapshots.packs), rows))
    contents |= {chore.result(): rows for chore, rows in saving}
    for name, rows in contents.items():
        for path, _, mode, blob, start, end in rows:
            listing[path], snapshots.places[blob] = Entry(mode, blob), (name, start, end)
    if not listing:
        return EMPTY_TREE
    tree = (trees := Pack()).add_trees(listing)
    trees.save(snapshots.packs)
    snapshots.remember(tree, listing)
    if scan.size >= SHARED_FROM:
        (state / _FILE).write_bytes(marshal.dumps(contents))  # the quickest form that keeps any file name
    return tree


def _packed(
    source: Folder, scan: Scan, paths: list[str], stamps: Mapping[str, str]
) -> Iterator[tuple[Pack, list[_Row]]]:
    most, is_small = min(max(2 * SHARED_FROM, scan.size // _PACKS), _MOST), scan.size < SHARED_FROM
    pack, rows = Pack(compress=is_small), list[_Row]()
    for path in paths:
        mode = mode_of(scan.files[path]) or FILE
        try:
            data = source.read(path, mode) if mode == LINK else source.start_of(path, STREAMED)
        except OSError as error:
            note_unreadable(scan, path, error)
            continue
        blob = pack.add(data)
        rows.append((path, stamps.get(path, ""), mode, blob, *pack.spans[blob]))
        if pack.size >= most:
            yield pack, rows
            pack, rows = Pack(compress=is_small), []
    if rows:
        yield pack, rows


def _shared(earlier: Path, stamps: Mapping[str, str], packs: Path) -> Iterator[tuple[str, list[_Row]]]:
    """Whole packs only: the sandbox may get to see them, and must not find a file that the user has since removed."""
    with suppress(OSError, ValueError, EOFError, TypeError, AttributeError, IndexError):  # pruned, damaged, no links
        for name, rows in marshal.loads((earlier / _FILE).read_bytes()).items():
            if all(stamps.get(row[0]) == row[1] for row in rows):
                pack = earlier / "snapshots" / "objects" / "pack" / f"{name}.pack"
                if pack.stat().st_size >= SHARED_FROM and _is_whole(pack):
                    for path in (pack, pack.with_suffix(".idx")):
                        os.link(path, packs / path.name)
                    yield name, rows


def _is_whole(pack: Path) -> bool:
    """A power cut may have left either file short. Both end with the checksum that is the pack's name."""
    with pack.open("rb") as file:
        file.seek(-20, os.SEEK_END)
        return file.read() == pack.with_suffix(".idx").read_bytes()[-40:-20] == bytes.fromhex(pack.stem[5:])
