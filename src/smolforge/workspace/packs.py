"""Writes git packs with no git process and no compression, which is many times faster for a whole project."""

import hashlib
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

from smolforge.workspace.paths import folders_of

Place = tuple[str, int, int]  # the name of a pack, and where an object's deflated content starts and ends in it

_KINDS = {b"tree": 2, b"blob": 3}
_HEADER = 12  # bytes


class Pack:
    """Gathers objects in memory. They must stay far below the 2 GB that its index can address."""

    def __init__(self, *, compress: bool = False) -> None:
        self.size = _HEADER
        self.spans: dict[str, tuple[int, int]] = {}  # by id, as in a Place
        self._compress = compress
        self._objects: list[tuple[str, int, bytes]] = []  # id, offset, record

    def add(self, data: bytes, kind: bytes = b"blob") -> str:
        name = hashlib.sha1(b"%b %d\0%b" % (kind, len(data), data), usedforsecurity=False).hexdigest()
        if name not in self.spans:
            head = _head(_KINDS[kind], len(data))
            record = head + (zlib.compress(data, 1) if self._compress else _stored(data))
            self._objects.append((name, self.size, record))
            self.spans[name] = (self.size + len(head), self.size + len(record))
            self.size += len(record)
        return name

    def add_trees(self, listing: Mapping[str, tuple[str, str]]) -> str:
        """The folders of these files, each given with its mode and id. Returns the id of the top one."""
        rows: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)  # each after the key that git sorts by
        for path, (mode, blob) in listing.items():
            folder, _, name = path.rpartition("/")
            raw = name.encode() if name.isascii() else os.fsencode(name)
            rows[folder].append((raw, b"%b %b\0%b" % (mode.encode(), raw, bytes.fromhex(blob))))
        for folder in sorted(folders_of(listing), key=len, reverse=True):
            above, _, name = folder.rpartition("/")
            raw, tree = os.fsencode(name), self._add_tree(rows[folder])
            rows[above].append((raw + b"/", b"40000 %b\0%b" % (raw, bytes.fromhex(tree))))
        return self._add_tree(rows[""])

    def save(self, folder: Path) -> str:
        """Returns its name. Git sees a pack only once the index is there."""
        data = b"".join([b"PACK", struct.pack(">II", 2, len(self._objects)), *(row[2] for row in self._objects)])
        checksum = _digest(data)
        name = f"pack-{checksum.hex()}"
        draft = folder / f"tmp_{os.urandom(6).hex()}"
        for ending, parts in ((".pack", (data, checksum)), (".idx", (self._index(checksum),))):
            with draft.open("wb") as file:
                file.writelines(parts)
            draft.replace(folder / (name + ending))  # one of that name may be shared with other runs
        return name

    def _add_tree(self, rows: list[tuple[bytes, bytes]]) -> str:
        return self.add(b"".join(row for _, row in sorted(rows)), b"tree")

    def _index(self, checksum: bytes) -> bytes:
        """Version 2, as gitformat-pack(5) has it."""
        objects = sorted(self._objects)
        names, counts = bytes.fromhex("".join(name for name, _, _ in objects)), [0] * 256
        for first in names[::20]:
            counts[first] += 1
        numbers = [*(zlib.crc32(record) for _, _, record in objects), *(offset for _, offset, _ in objects)]
        index = b"\xfftOc" + struct.pack(">257I", 2, *accumulate(counts)) + names
        index += struct.pack(f">{len(numbers)}I", *numbers) + checksum
        return index + _digest(index)


def read(folder: Path, place: Place) -> bytes:
    """Raises OSError or zlib.error if the pack is damaged."""
    name, start, end = place
    descriptor = os.open(f"{folder}/{name}.pack", os.O_RDONLY)
    try:
        return zlib.decompress(os.pread(descriptor, end - start, start))
    finally:
        os.close(descriptor)


def _head(kind: int, size: int) -> bytes:
    head, size = [kind << 4 | size & 15], size >> 4
    while size:
        head[-1] |= 128
        head.append(size & 127)
        size >>= 7
    return bytes(head)


def _stored(data: bytes) -> bytes:
    """A zlib stream. For a single block, setting zlib up would take longer than all the rest."""
    if len(data) > 0xFFFF:
        return zlib.compress(data, 0)
    lengths = struct.pack("<HH", len(data), len(data) ^ 0xFFFF)
    return b"x\1\1%b%b%b" % (lengths, data, zlib.adler32(data).to_bytes(4))


def _digest(data: bytes) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()
