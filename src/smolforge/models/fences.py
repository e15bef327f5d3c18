"""Finds the fenced code blocks in a reply."""

import json
import os
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache

from smolforge.events import Call
from smolforge.models.wire import mend

_FENCE = re.compile(r"( {0,3})(`{3,}+|~{3,}+)[ \t]*+([^`]*)")
_PROSE = ("md", "markdown", "rst", "mdx")
_PATH = re.compile(
    r"(?:#+ |file(?:name)?: *|path: *)?[*`]*((?:[\w.@+-]+/)*(?:[\w@+-]*(?:\.\w+)+|[A-Z]\w+file))[*`:]*", re.I
)


@dataclass(frozen=True)
class Block:
    info: str  # what follows the opening fence
    label: str  # the last line of text before it
    code: str


def blocks(text: str, *, is_prose: bool = False) -> list[Block] | None:
    """The outermost blocks, or None if one is never closed. A prose file may hold fences of its own."""
    lines = text.replace("\r\n", "\n").split("\n")
    fences = {at: match for at, line in enumerate(lines) if (match := _FENCE.fullmatch(line.rstrip()))}

    @cache
    def closers(indent: str, fence: str) -> list[int]:
        return [at for at, other in fences.items() if other[2].startswith(fence) and len(other[1]) <= len(indent)]

    def opens_pair(marks: list[int], position: int) -> bool:
        """In prose a bare fence may open an inner block, if that leaves one to close the outer."""
        remaining = len(marks) - position
        if remaining < 3 or remaining % 2 == 0 or fences[marks[position + 1]][3]:
            return False
        return is_prose or not _names_next_file(lines[marks[position] + 1 : marks[position + 1]])

    def closing(start: int, marks: list[int], holds_prose: bool) -> int | None:
        for position in range(bisect_right(marks, start), len(marks), 2):
            names_language = fences[marks[position]][3]  # so it opens an inner block
            if not (names_language or (holds_prose and opens_pair(marks, position))):
                return marks[position]
        return None

    found: list[Block] = []
    label, index = "", 0
    while index < len(lines):
        if index not in fences:
            label = lines[index].strip() or label
            index += 1
            continue
        indent, fence, info = fences[index].groups()
        names = re.findall(r"\w+", f"{info} {label}".lower())
        holds_prose = is_prose or info.lower() in _PROSE or (bool(names) and names[-1] in _PROSE)
        end = closing(index, closers(indent, fence), holds_prose)
        if end is None:
            return None
        code = "".join(line.removeprefix(indent) + "\n" for line in lines[index + 1 : end])
        found.append(Block(info, label, code))
        label, index = "", end + 1
    return found


def _names_next_file(between: list[str]) -> bool:
    """Whether the lines between two fences end with a paragraph that is just a path."""
    paragraph = "\n".join(between).strip("\n").rpartition("\n\n")[2]
    return bool(_PATH.fullmatch(paragraph.rstrip()[:300]))


def path_of(block: Block) -> str | None:
    named = (_PATH.fullmatch(text[:300]) for text in (block.info.rpartition(" ")[2], block.label))
    return next((match[1] for match in named if match), None)


def text_call(name: str, arguments: object) -> Call:
    text = mend(arguments) if isinstance(arguments, str) else json.dumps(arguments)
    return Call(f"call_{os.urandom(6).hex()}", name, text)
