"""Finds the places that an answer cites, and checks each against a snapshot."""

import posixpath
import re
from functools import cached_property
from itertools import islice

from smolforge.events import Record
from smolforge.seams import Files
from smolforge.text import decode, plural, without_root

MAX_CITATIONS = 500
MAX_PATH = 300  # characters, here and below
MAX_TEXT = 300

_SPAN = r"L?(\d{1,9})(?:[-\u2013]L?(\d{1,9}))?"
_LINES = re.compile(rf"(?::|#(?=L)){_SPAN}(?:,{_SPAN})*(?!\w|\.\d)")
_OPENERS = " \t`'\"*_([{<,;|=\u2018\u201c\u2014"
# With those of the project's own files, these tell an invented file from a host and its port.
_SUFFIXES = ".c .cpp .cs .go .h .java .js .json .jsx .kt .md .php .py .rb .rs .sh .toml .ts .tsx .txt .yaml .yml"


class Citation(Record, frozen=True):
    """A place in the project. Its fields are keys of `explain --json`."""

    path: str
    line: int
    last_line: int
    real: bool  # the file has these lines; whether they bear the claim out is not checked
    text: str = ""  # of the first of them
    problem: str = ""  # why it is not real

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" + f"-{self.last_line}" * (self.last_line != self.line)


class Checker:
    """`root` is the project's folder, in case a path is given in full."""

    def __init__(self, files: Files, root: str = "") -> None:
        self._files, self._root, self._paths = files, root, set(files.paths)
        self._lines: dict[str, list[str] | None] = {}

    def cited(self, answer: str) -> tuple[Citation, ...]:
        """Each `path:line` and `path:first-last`, once, in order."""
        places: dict[tuple[str, int, int], None] = {}
        answer = without_root(answer, self._root)
        for found in islice(_LINES.finditer(answer), 4 * MAX_CITATIONS):  # some repeat, and some are no place
            if path := self._path(answer[max(found.start() - MAX_PATH, 0) : found.start()].rpartition("\n")[2]):
                places |= {(path, int(a), int(b or a)): None for a, b in re.findall(_SPAN, found[0])}
        return tuple(self.check(*place) for place in list(places)[:MAX_CITATIONS])

    def check(self, path: str, first: int, last: int) -> Citation:
        lines = self._read(path)
        if lines is None:
            alike = self._alike(path)
            problem = "it is not a text file" if path in self._paths else "there is no such file"
            problem = f"it could be {' or '.join(alike[:3])}" if len(alike) > 1 else problem
        elif not 1 <= first <= last:
            problem = "those are not line numbers in order"
        elif last > len(lines):
            problem = f"the file has {plural(len(lines), 'line')}"
        else:
            return Citation(path, first, last, True, lines[first - 1].strip()[:MAX_TEXT])
        return Citation(path, first, last, False, problem=problem)

    def _path(self, before: str) -> str | None:
        """The file that this text ends with. A real one may have spaces and brackets in its name."""
        before = before.rstrip("`")
        word = re.split(r"[^\w./@+:-]", before)[-1]
        if "://" in word:
            return None
        word = word.rpartition(":")[2].removeprefix("@").removeprefix("./")
        starts = (n for n in range(len(before) - len(word) + 1) if not n or before[n - 1] in _OPENERS)
        if real := next((path for n in starts if (path := before[n:].removeprefix("./")) in self._paths), None):
            return real
        if word in self._paths or posixpath.splitext(word)[1] not in self._suffixes:
            return word if word in self._paths else None
        return alike[0] if len(alike := self._alike(word)) == 1 else word

    def _alike(self, ending: str) -> list[str]:
        return [path for path in self._by_name.get(ending.rpartition("/")[2], ()) if path.endswith(f"/{ending}")]

    def _read(self, path: str) -> list[str] | None:
        if path not in self._lines:
            data = self._files.read(path) if path in self._paths else None
            text = "\0" if data is None else decode(data)
            self._lines[path] = None if "\0" in text else text.removesuffix("\n").split("\n") if text else []
        return self._lines[path]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._files.paths:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    @cached_property
    def _suffixes(self) -> set[str]:
        return {*_SUFFIXES.split(), *(posixpath.splitext(name)[1] for name in self._by_name)} - {""}
