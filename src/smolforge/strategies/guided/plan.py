"""The plan: which files to write, and the names and interfaces that they share."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass

MAX_FILES = 12

_PATH = re.compile(r"(?<![\w./-])((?:\./)?(?:[\w@+-][\w.@+-]*/)*[\w@+-][\w@+-]*(?:\.[A-Za-z]\w*)+)(?![\w/(])")
_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])?\s*[`*\"']*")
_NAME = re.compile(r"\b(?:def|class|function|fn|func|const|struct)\s+(\w+)|^(\w+)\(")


@dataclass(frozen=True)
class Item:
    """One function or class."""

    path: str
    signature: str
    purpose: str

    @property
    def name(self) -> str:
        found = _NAME.search(self.signature)
        return (found[1] or found[2]) if found else ""

    @property
    def is_main(self) -> bool:
        return self.name == "main" and self.path.endswith(".py")

    @property
    def python_header(self) -> str:
        """The signature as the first line of a Python definition, or nothing if it is not one."""
        header = self.signature if re.match(r"(async def|def|class) ", self.signature) else f"def {self.signature}"
        try:
            body = ast.parse(f"{header}: pass").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ""
        return f"{header}:" if self.path.endswith(".py") and len(body) == 1 else ""

    def __str__(self) -> str:
        return "  # ".join(part for part in (self.signature, self.purpose) if part)


def plan_grammar(package: str) -> str:
    """What may follow "- PACKAGE/" in the plan of a Python library. Given a detailed request, a model writes code."""
    return rf"""rest ::= line ("- {package}/" line)* "\n"?
line ::= [a-z_]+ ".py: def " [a-z_0-9]+ "(" [^()\n]* ") -> " [^#\n]+ "# " [^\n]+ "\n"
"""


def parse_plan(text: str, known: Collection[str] = ()) -> list[Item]:
    """The lines that start with a file's path. Chatter, folders and repeats are passed over."""
    items: dict[tuple[str, str], Item] = {}
    for line in text.splitlines():
        bullet = _BULLET.match(line)
        found = _PATH.match(line[:1000], bullet.end() if bullet else 0)
        if not found:
            continue
        path, rest = found[1].removeprefix("./"), line[found.end() :].strip("`*\"' \t:-\u2013\u2014")
        signature, _, purpose = (
            part.strip("` :") for part in re.sub(r" (//|--|\u2013|\u2014) ", " # ", rest).partition("#")
        )
        if not _NAME.search(signature):
            signature, purpose = "", rest
        item = Item(path, signature, purpose)
        paths = {at for at, _ in items}
        clashes = any(other.startswith(f"{path}/") or path.startswith(f"{other}/") for other in (*paths, *known))
        if not clashes and (path in paths or len(paths) < MAX_FILES):
            items.setdefault((path, item.name), item)
    return list(items.values())
