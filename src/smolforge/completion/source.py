"""One file's text, with what completion asks about it worked out on first use."""

import re
from dataclasses import dataclass
from functools import cached_property

from smolforge.outline import definitions, imports
from smolforge.outline.cards import Card, words_of

MAX_LINE = 240  # characters shown of a line that the cursor is not on
MAX_HEAD = 12  # lines of a signature

TYPE = re.compile(r"\b(?:class|struct|interface|enum|trait|type) ")
_RECEIVER = re.compile(r"func \((?:\w+ )?\*?(\w+)")
_IMPL = re.compile(r"impl\b(?:<[^{]*?>)? (?:.* for )?(\w+)")
_FIELD = re.compile(r"\s+(?:pub |readonly )?[^\W\d_]\w*(?:\??: \S| = |,$| +[\w.*\[\]]+(?: +`.*)?$)")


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

    def symbol(self, name: str) -> Symbol:
        return Symbol(self.path, name, self.top[name], self._signature(self.top[name]))

    def members(self, owner: Symbol) -> list[Symbol]:
        """A type's fields and methods, those of Go's receivers and Rust's `impl` blocks among them."""
        if owner.name not in self._members:
            found = self._members[owner.name] = []
            for number in self._blocks(owner) if TYPE.search(owner.text.partition("(")[0] + " ") else ():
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

    def _inside(self, owner: Symbol) -> list[Symbol]:
        found, margin, in_string = [], "", False
        for number in range(owner.line + 1, len(self.lines) + 1):
            line = self.lines[number - 1]
            if not in_string and line[:1] not in ("", " ", "\t", ")"):
                break
            margin = margin or (margin_of(line) if line.strip() else "")
            if margin and not in_string and line.startswith(margin) and line[len(margin) : len(margin) + 1].strip():
                if name := next(iter(definitions.names(self.path, line)), ""):
                    found.append(Symbol(self.path, name, number, self._signature(number), owner))
                elif _FIELD.match(line):
                    name = next(word for word in words_of(line) if word not in ("pub", "readonly"))
                    found.append(Symbol(self.path, name, number, self._signature(number), owner))
            in_string ^= line.count('"""') % 2 == 1
        return found

    def _signature(self, number: int) -> str:
        """On one line, however it was wrapped."""
        first, *rest = self.lines[number - 1 : number - 1 + MAX_HEAD]
        head = first[: 2 * MAX_LINE]
        for line in rest:
            if head.count("(") <= head.count(")"):
                break
            head += "\n" + line[:MAX_LINE]
        head = " ".join(re.sub(r"\s(?:#|//) .*", "", head).split())
        head = head.replace("( ", "(").replace(", )", ")").replace(" )", ")")
        return (margin_of(first) + head)[:MAX_LINE]


def margin_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
