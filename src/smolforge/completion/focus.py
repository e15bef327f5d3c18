"""What the code around the cursor is about. The cursor's own line is left out, so typing on it changes nothing here."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from smolforge.completion.cursor import Cursor
from smolforge.completion.source import margin_of
from smolforge.outline import imports
from smolforge.outline.cards import words_of
from smolforge.outline.words import terms

ABOVE, BELOW = 25, 8  # lines that count as near
REACH = 5000  # lines on each side in which a name counts as used
MAX_IMPORTS = 200
MAX_TAKEN = 3  # names shown of an import that is far from the cursor

_IMPORT = re.compile(
    r"""\n[ \t]*+(from [\w.]++ import (?:\([^()]{0,5000}\)|.*)"""
    r"""|import (?:\([^()]{0,5000}\)|[\w ,]{0,80}\{[^{}]{0,2000}\}.*|.*)"""
    r"""|(?:pub )?use [\w\s:{},*\\]{1,5000};|mod \w++;|(?:const|let|var) [\w\s{},:$]{1,500}= require\(.*|#include .*)"""
)
_PROSE = re.compile(r'\n[ \t]*+(?:(?:#|//) .*|"""(?:[^"]++|"(?!""))*+""")')
_TAKEN = re.compile(r"(?:(?<=[({])|(?<=[,{] )|(?<=import ))(?:\w+ as )?(\w+)(?:, |(?= ?[)}]|$))")
_QUALIFIED = re.compile(r"\b(\w++)(?:\.|::)(\w+)")
_ALIAS = re.compile(r"(\w+) as (\w+)")
_HEAD = re.compile(r"\s*[^\s)\]}#/*\"'].*[:{(\[]\s*$")

_stems = lru_cache(maxsize=1 << 14)(terms)


@dataclass(frozen=True)
class Import:
    line: int  # from 0, among the lines that the cursor is not on
    text: str
    module: str
    names: dict[str, str]  # by what this file calls them; an empty one is the module itself


class Focus:
    def __init__(self, cursor: Cursor) -> None:
        self.imports = _imports(cursor.path, "\n".join([*cursor.above[:REACH], *cursor.below[:REACH]]))
        self.heads = _heads(cursor)  # the lines that open the blocks around the cursor
        body = _PROSE.sub("", _IMPORT.sub("", "\n".join(["", *cursor.above[-REACH:], *cursor.below[:REACH]])))
        self.uses = Counter(words_of(body))
        around = "\n".join(line[:500] for line in (*cursor.above[-ABOVE:], *cursor.below[:BELOW]))
        self.qualified: list[tuple[str, str]] = _QUALIFIED.findall(around)
        self.near: dict[str, float] = {}  # words, weighted by how close they are
        sides = ((reversed(cursor.above[-ABOVE:]), 1.0), (cursor.below[:BELOW], 0.9))
        weighted = [(line, most / (1 + far / 4)) for lines, most in sides for far, line in enumerate(lines)]
        for line, weight in (*weighted, *((cursor.above[number], 0.6) for number in self.heads)):
            for word in () if _IMPORT.match("\n" + line) else words_of(line[:500]):
                self.near[word] = max(weight, self.near.get(word, 0))
        self._topics: dict[str, float] = {}
        for word, weight in sorted(self.near.items(), key=lambda item: item[1]):
            self._topics |= dict.fromkeys(_stems(word), weight)

    def likeness(self, name: str) -> float:
        """From 0 to 1, how much the parts of a name are talked of near the cursor."""
        stems = _stems(name)
        return sum(self._topics.get(stem, 0) for stem in stems) / (len(stems) + 0.5)

    def briefly(self, statement: Import) -> str:
        """The import with only the likeliest of its names."""
        ranked = sorted(statement.names, key=lambda name: -self.interest(name))
        spare = [name for name in ranked[1:] if self.interest(name) < 0.8] + ranked[MAX_TAKEN:]
        text = _TAKEN.sub(lambda found: "" if found[1] in spare else found[0], statement.text)
        return re.sub(r", ?(?=[)}]|$)", "", text) if spare else statement.text

    def interest(self, name: str) -> float:
        """In an imported name. One that is not used yet was most likely imported for what is being written."""
        return 0.2 + (2 if not self.uses[name] else self.near.get(name, 0)) + self.likeness(name)


def _heads(cursor: Cursor) -> list[int]:
    found, depth = [], len(cursor.margin)
    for number in range(len(cursor.above) - 1, max(len(cursor.above) - REACH, 0) - 1, -1):
        if not depth:
            break
        line = cursor.above[number]
        if len(margin_of(line)) < depth and _HEAD.match(line[:500]):
            found += [] if line.strip(" \t}{:") in ("else", "try", "finally") else [number]
            depth = len(margin_of(line))
    return found[::-1]


def _imports(path: str, text: str) -> list[Import]:
    found: list[Import] = []
    line = position = 0
    for match in _IMPORT.finditer("\n" + text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        statement = match[1]
        if path.endswith(".go"):
            for alias, module in re.findall(r'(?:(?!import)\b(\w+) )?"([^"\n]+)"', statement):
                written = f'import {alias}{" " * bool(alias)}"{module}"'
                found.append(Import(line, written, module, {alias or module.rpartition("/")[2]: ""}))
            continue
        written = " ".join(re.sub(r"\s(?:#|//) .*", "", statement).split()).replace("( ", "(").replace(", )", ")")
        for module, names in imports.written(path, statement):
            found.append(Import(line, written, module, _bound(written, module, names.split())))
        if len(found) > MAX_IMPORTS:
            break
    return found[:MAX_IMPORTS]


def _bound(statement: str, module: str, names: list[str]) -> dict[str, str]:
    aliases, own = dict(_ALIAS.findall(statement)), module.rpartition("/")[2]
    if whole := re.search(r"\* as (\w+)|^(?:const|let|var) (\w+) ?=", statement):
        return {whole[1] or whole[2]: ""}
    if names in ([], ["self"]):
        return {aliases.get(own, own): ""}
    return {aliases.get(name, name): name for name in names if name not in aliases.values()}
