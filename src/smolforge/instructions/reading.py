"""Reads text for a prompt, from a snapshot or from the user's own config folder."""

from pathlib import Path
from typing import Protocol, runtime_checkable

from smolforge.seams import Files
from smolforge.text import decode

MAX_BYTES = 16 * 2**20  # of a file, as for the `read` tool
MAX_LINKS = 16


@runtime_checkable
class _HasLinks(Protocol):
    def link(self, path: str) -> str | None: ...


def resolve(files: Files, path: str) -> str | None:
    """The path with links followed within the snapshot; None if it leaves the project or goes round in circles."""
    done: list[str] = []
    todo, links = path.split("/")[::-1], 0
    while todo:
        part = todo.pop()
        if part == "..":
            if not done:
                return None
            done.pop()
        elif part not in ("", "."):
            target = files.link("/".join([*done, part])) if isinstance(files, _HasLinks) else None
            if target is None:
                done.append(part)
            elif target.startswith("/") or (links := links + 1) > MAX_LINKS:
                return None
            else:
                todo += target.split("/")[::-1]
    return "/".join(done)


def project_text(files: Files, path: str) -> str | None:
    """None if there is no text file at that path."""
    real = resolve(files, path)
    return _text(files.read(real) if real else None)


def user_text(path: Path) -> str | None:
    try:
        return _text(path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_BYTES else None
    except (OSError, ValueError):
        return None


def head(text: str, most: int) -> str:
    """The whole lines that fit in so many characters, or else the start of the first."""
    return text if len(text) <= most else text[: most + 1].rpartition("\n")[0] or text[:most]


def _text(data: bytes | None) -> str | None:
    return None if data is None or len(data) > MAX_BYTES or "\0" in (text := decode(data)) else text
