"""A place in a text: from a line and a column, and as the lines around it."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from smolforge.completion.source import margin_of
from smolforge.seams import UsageError
from smolforge.text import decode, plain

MAX_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class Cursor:
    path: str
    above: list[str]
    left: str
    right: str
    below: list[str]

    @classmethod
    def at(cls, path: str, before: str, after: str) -> "Cursor":
        *above, left = plain(before).split("\n")
        right, *below = plain(after).split("\n")
        return cls(path, above, left, right, below)

    @cached_property
    def margin(self) -> str:
        return margin_of(self.left)

    @cached_property
    def previous(self) -> str:
        """The nearest line above that is not blank."""
        return next((line for line in reversed(self.above) if line.strip()), "")

    @cached_property
    def following(self) -> str:
        return next((line for line in self.below if line.strip()), "")


def locate(
    root: Path, file: str | os.PathLike[str], line: int, column: int, unsaved: bytes | str | None
) -> tuple[Path, str, int]:
    """The file's path, its text with its own line endings, and the offset of a place that is counted from 1."""
    path = root / os.path.expanduser(file)
    data = _read(path) if unsaved is None else unsaved
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{file} is over {MAX_FILE_BYTES >> 20} MB, which is too large to complete in.")
    text = data.removeprefix("\ufeff") if isinstance(data, str) else decode(data)
    if "\0" in text:
        raise UsageError(f"{file} is not text. If it is UTF-16, save it with a byte order mark or as UTF-8.")
    if isinstance(data, bytes) and (ending := re.search(rb"\r\0{0,3}\n|\r|\n", data)) and b"\r" in ending[0]:
        text = text.replace("\n", ending[0].replace(b"\0", b"").decode())
    pieces = re.split(r"(\r\n|\r|\n)", text)
    if line not in range(1, (lines := len(pieces) // 2 + 1) + 1):
        raise UsageError(f"{file} has no line {line}. Its lines go from 1 to {lines}.")
    if column not in range(1, (columns := len(pieces[2 * line - 2]) + 1) + 1):
        raise UsageError(f"Line {line} of {file} has no column {column}. They count characters, from 1 to {columns}.")
    return path, text, sum(map(len, pieces[: 2 * line - 2])) + column - 1


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UsageError(f"There is no file {path}. For one that is not saved yet, pass its text with --stdin.")
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
