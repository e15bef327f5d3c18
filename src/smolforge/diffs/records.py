"""The shape of a diff for display. Every string in it is text, never markup."""

from typing import Literal

from smolforge.events import Record

Mode = Literal["file", "executable", "link"]
Token = tuple[str, str]  # a class, which is empty for plain text, and the text


class Line(Record, frozen=True, gc=False):
    kind: Literal["context", "added", "removed"]
    old: int | None
    new: int | None
    tokens: tuple[Token, ...]
    no_newline: bool = False


class Hunk(Record, frozen=True):
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    heading: str
    lines: tuple[Line, ...]


class FileDiff(Record, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    old_path: str | None
    added: int
    removed: int
    old_mode: Mode | None  # both None: renamed, and changed in no other way
    new_mode: Mode | None
    language: str
    omitted: Literal["binary", "too_large"] | None
    notes: tuple[str, ...]
    hunks: tuple[Hunk, ...]


class Diff(Record, frozen=True):
    tree: str
    added: int
    removed: int
    files: tuple[FileDiff, ...]
