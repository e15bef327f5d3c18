"""Lines and columns as the protocol counts them."""

import re
from itertools import islice

from lsprotocol.types import Position

# Unlike `str.splitlines`, which pygls uses, a form feed or U+2028 ends no line.
_LINE_END = re.compile(r"\r\n?|\n")
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def lines_of(text: str) -> list[str]:
    return _LINE_END.split(text)


def width(text: str, encoding: str) -> int:
    codec, size = _UNITS[encoding]
    return len(text.encode(codec, "replace")) // size


def offset_at(text: str, position: Position, encoding: str) -> int:
    """In code points. A position past the end of its line means that end, and one inside a character its start."""
    start = 0
    if position.line:
        if (above := next(islice(_LINE_END.finditer(text), position.line - 1, None), None)) is None:
            return len(text)
        start = above.end()
    end = found.start() if (found := _LINE_END.search(text, start)) else len(text)
    codec, size = _UNITS[encoding]
    return start + len(text[start:end].encode(codec, "replace")[: position.character * size].decode(codec, "ignore"))
