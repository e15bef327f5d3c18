"""Reads a patch that git wrote."""

import codecs
import re
from dataclasses import dataclass, field

_FILE = re.compile(rb"^diff --git ", re.MULTILINE)
_HUNK = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)")


@dataclass(frozen=True)
class RawHunk:
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    heading: bytes
    body: bytes  # each line comes after a line feed, and starts with its sign


@dataclass
class RawFile:
    """What one side lacks is empty."""

    path: str
    old_path: str = ""  # if it was renamed
    old_mode: str = ""
    new_mode: str = ""
    old_blob: str = ""
    new_blob: str = ""
    is_binary: bool = False
    is_wide: bool = False  # it is in UTF-16 or UTF-32, and the hunks and blobs are those of its text
    hunks: list[RawHunk] = field(default_factory=list)

    def count(self, sign: bytes = b"") -> int:
        return sum(hunk.body.count(b"\n" + sign) for hunk in self.hunks)


def parse(patch: bytes) -> list[RawFile]:
    files: list[RawFile] = []
    for file in map(_file, _FILE.split(patch)[1:]):
        if files and files[-1].path == file.path:  # a file that became a link, or the reverse, is deleted and added
            gone = files.pop()
            file.old_mode, file.old_blob, file.hunks = gone.old_mode, gone.old_blob, gone.hunks + file.hunks
            file.is_binary |= gone.is_binary
        files.append(file)
    return files


def _file(section: bytes) -> RawFile:
    head, *rest = _HUNK.split(section.removesuffix(b"\n"))
    names, *headers = head.partition(b"\nGIT binary patch\n")[0].split(b"\n")
    # Unless it was renamed, which is said below, the name is there twice.
    is_renamed = any(header.startswith(b"rename to ") for header in headers)
    file = RawFile("" if is_renamed else _name(names[: len(names) // 2]).removeprefix("a/"))
    file.is_binary = b"\nGIT binary patch\n" in head or b"\nBinary files " in head
    for header in headers:
        match header.split(b" ", 2):
            case [b"rename", b"from", name]:
                file.old_path = _name(name)
            case [b"rename", b"to", name]:
                file.path = _name(name)
            case [b"old" | b"deleted", *_]:
                file.old_mode = header[-6:].decode()
            case [b"new", *_]:
                file.new_mode = header[-6:].decode()
            case [b"index", blobs, *mode]:
                file.old_blob, file.new_blob = (blob.strip("0") and blob for blob in blobs.decode().split(".."))
                if mode:
                    file.old_mode = file.new_mode = mode[0].decode()
    for at in range(0, len(rest), 6):
        old_start, old_lines, new_start, new_lines = (int(number or 1) for number in rest[at : at + 4])
        file.hunks.append(RawHunk(old_start, old_lines, new_start, new_lines, rest[at + 4], rest[at + 5]))
    return file


def _name(written: bytes) -> str:
    """As the rest of smolforge shows it."""
    if written.startswith(b'"'):
        written = codecs.decode(written[1:-1], "unicode_escape").encode("latin-1")
    return written.decode("utf-8", "backslashreplace")
