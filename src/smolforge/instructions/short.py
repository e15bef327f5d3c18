"""Cuts instructions and memories down to the few lines that a small model can read and follow."""

import re
from collections.abc import Sequence

from smolforge.events import Memory
from smolforge.instructions import Instructions, nearest_last

MAX_SHORT = 600  # characters, for all files together
MAX_FILES = 4
MAX_READ = 100_000  # characters of one file

_NOT_PROSE = re.compile(r"(?ms)^ *```.*?(?:^ *```|\Z)|<!--.*?(?:-->|\Z)")
_ITEM = re.compile(r" *(?:[-*+]|\d+[.)]) +")
_RULE = re.compile(r"(?i)\b(must|never|always|do not|don't|avoid|prefer|should)\b|^(use|keep|write|no|only)\b")


def short_form(found: Sequence[Instructions]) -> tuple[str, bool]:
    """Their statements as a list, and whether that is all of them. What reads like a rule is the last to go."""
    found = nearest_last(found[:MAX_FILES])
    statements = [_statements(each.text) for each in found]
    kept, room = [list[str]() for _ in found], MAX_SHORT
    for done, index in enumerate(sorted(range(len(found)), key=lambda index: sum(map(len, statements[index])))):
        kept[index] = _best(statements[index], room // (len(found) - done))
        room -= sum(len(line) + 3 for line in kept[index])
    lines = [
        f"- In {each.folder}/: {line}" if each.folder else f"- {line}"
        for each, chosen in zip(found, kept, strict=True)
        for line in chosen
    ]
    return "\n".join(["The project's rules:", *lines]) if lines else "", kept == statements


def short_memories(memories: Sequence[Memory], most: int) -> str:
    """The most relevant come first, and one that does not fit is left out rather than cut."""
    lines = []
    for memory in memories:
        if len(line := f"- {memory.id}: {' '.join(memory.text.split())}") <= most:
            lines.append(line)
            most -= len(line)
    return "\n".join(["Remembered about the project:", *lines]) if lines else ""


def _statements(text: str) -> list[str]:
    """The sentences of paragraphs and the items of lists, without headings, tables and code."""
    blocks: list[list[str]] = [[]]
    for line in _NOT_PROSE.sub("", text[:MAX_READ]).split("\n"):
        is_text = bool(line.strip()) and not line.lstrip().startswith(("#", "|", "---", "===", "[![", "!["))
        item = _ITEM.match(line)
        if item or not is_text:
            blocks.append([])
        if is_text:
            blocks[-1] += line[item.end() if item else 0 :].replace("**", "").split()
    sentences = (sentence for block in blocks for sentence in re.split(r"(?<=[.!?]) (?=[A-Z])", " ".join(block)))
    return list(dict.fromkeys(filter(None, sentences)))


def _best(statements: Sequence[str], room: int) -> list[str]:
    chosen = set()
    for statement in sorted(statements, key=lambda statement: not _RULE.search(statement)):
        if len(statement) + 3 <= room:
            chosen.add(statement)
            room -= len(statement) + 3
    return [statement for statement in statements if statement in chosen]
