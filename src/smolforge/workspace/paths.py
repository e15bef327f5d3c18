"""Relative paths as the file system spells them, and as the rest of smolforge sees them."""

import os
from collections.abc import Iterable, Iterator, Sequence


def shown(path: str) -> str:
    r"""The path as valid Unicode: a byte that is not UTF-8 reads `\xNN`."""
    return path if path.isascii() else os.fsencode(path).decode("utf-8", "backslashreplace")


def listed(paths: Sequence[str], most: int = 10) -> str:
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(shown(path) for path in paths[:most]) + more


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - {""} - found:
        found |= paths
    return found


def is_plain(path: str) -> bool:
    """Whether the path stays in the project and out of every .git."""
    return "\0" not in path and not {"", ".", "..", ".git"}.intersection(path.lower().split("/"))
