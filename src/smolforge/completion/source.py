"""One file's text, with what completion asks about it worked out on first use."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from smolforge.outline import definitions, imports
from smolforge.outline.cards import Card, words_of

MAX_LINE = 240  # characters shown of a line that the cursor is not on
MAX_HEAD = 24  # lines of a signature
MAX_BODY = 800  # lines of a type that are searched for members
MAX_PLACES = 6  # of one word

_WORD = re.compile(r"\w")
_TYPE = re.compile(r"\b(?:class|struct|interface|enum|trait|type) ")
_RECEIVER = re.compile(r"func \((?:\w+ )?\*?(\w+)")
_IMPL = re.compile(r"impl\b(?:<[^{]*?>)? (?:.* for )?(\w+)")
_FIELD = re.compile(r"^\s+(?:pub |readonly )?([^\W\d_]\w*)(?:\??: \S| = |,$| +[\w.*\[\]]+(?: +`.*)?$)")


@dataclass(frozen=True)
class Symbol:
    path: str
    name: str
    line: int
    text: str  # its signature, indented as in the file
    owner: "Symbol | None" = None  # the type of which it is a member


class Source:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self._members: dict[str, list[Symbol]] = {}
        self._places: dict[str, list[int]] = {}

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(words_of(self.text))

    @cached_property
    def card(self) -> Card:
        """As much of one as following imports needs. A method of the same name must not end the search."""
        defined = " ".join(self.top)
        return Card(len(self.text), "cfg" * ("#[cfg" in self.text), defined, "", imports.written(self.path, self.text))

    @cached_property
    def top(self) -> dict[str, int]:
        """The line of each definition that is not indented."""
        return definitions.outermost(self.path, self.text)

    def lines_with(self, word: str) -> list[int]:
        """The first few that hold the whole word, counted from 0."""
        if word not in self._places:
            text, found = self.text, self._places.setdefault(word, [])
            number = counted = end = 0
            for _ in range(3 * MAX_PLACES):
                if len(found) == MAX_PLACES or (start := text.find(word, end)) < 0:
                    break
                end = start + len(word)
                if not _WORD.search(text[start - 1 : start] + text[end : end + 1]):
                    number, counted = number + text.count("\n", counted, start), start
                    found += [number] * (number not in found)
        return self._places[word]

    def symbol(self, name: str) -> Symbol:
        return Symbol(self.path, name, self.top[name], self._signature(self.top[name]))

    def members(self, owner: Symbol) -> list[Symbol]:
        """A type's fields and methods, those of Go's receivers and Rust's `impl` blocks among them."""
        if owner.name not in self._members:
            found = self._members[owner.name] = []
            for number in self._blocks(owner) if _TYPE.search(owner.text.partition("(")[0] + " ") else ():
                if _RECEIVER.match(line := self.lines[number - 1]):
                    name = "".join(definitions.names(self.path, line))
                    found.append(Symbol(self.path, name, number, self._signature(number), owner))
                else:
                    head = owner if number == owner.line else Symbol(self.path, owner.name, number, line, owner)
                    found += self._inside(head)
        return self._members[owner.name]

    def _blocks(self, owner: Symbol) -> list[int]:
        if not self.path.endswith((".go", ".rs")):
            return [owner.line]
        heads = ((n, _RECEIVER.match(line) or _IMPL.match(line)) for n, line in enumerate(self.lines, 1))
        return [owner.line, *(number for number, found in heads if found and found[1] == owner.name)]

    def _inside(self, owner: Symbol) -> Iterator[Symbol]:
        below = "\n".join(["", *self.lines[owner.line : owner.line + MAX_BODY]])
        margin = found[1] if (found := re.match(r"(?:\n[ \t]*+(?=\n))*+\n([ \t]+)", below)) else ""
        number, position = owner.line, 0
        for found in re.finditer(rf'\n(?:{margin}[^\W\d]|([^\s)])|[ \t]*+"""(?:[^"]++|"(?!""))*+""")', below):
            if found[1] or not margin:
                return
            number, position = number + below.count("\n", position, found.start() + 1), found.start() + 1
            line = self.lines[number - 1]
            if named := definitions.names(self.path, line) or _FIELD.findall(line):
                yield Symbol(self.path, named[0], number, self._signature(number), owner)

    def _signature(self, number: int) -> str:
        return unwrapped(self.lines, number - 1)[0]


def unwrapped(lines: Sequence[str], first: int) -> tuple[str, int]:
    """A signature as one line, and how many it took. A line whose parentheses stay open is left as it is."""
    if lines[first].count("(") <= lines[first].count(")"):
        return lines[first].rstrip(), 1
    parts: list[str] = []
    for line in lines[first : first + MAX_HEAD]:
        parts.append(re.sub(r"\s(?:#|//) .*", "", line[: 20 * MAX_LINE]).strip())
        if (head := " ".join(parts)).count("(") <= head.count(")"):
            head = head.replace("( ", "(").replace(", )", ")").replace(" )", ")")
            return margin_of(lines[first]) + head, len(parts)
    return lines[first], 1


def margin_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
