"""What every reader returns, and the tidying that they share."""

import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from smolforge.events import TestResult
from smolforge.text import shorten

MAX_PATH = 4096  # of a path or a group's name, which is stated once and then repeated in the id of each test
MAX_DEPTH = 32  # of the modules or parents in a test's name that are looked at

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00\x1b]")
_FOREIGN_FRAME = re.compile(
    r"^[ \t]+at .*(?:node:|node_modules/|site-packages/|/rustc/|<anonymous>\)|\(index \d+\)).*\n?"
    r'|^  File "(?:<frozen |[^"\n]*/(?:_pytest|pluggy|importlib|unittest)/).*\n?(?:    .*\n)*',
    re.M,
)


@dataclass
class Report:
    tests: list[TestResult] = field(default_factory=list)
    built: bool = True
    unfinished: str | None = None  # the runner ended early: the test that it was in, or "" if that is unknown
    _broken: set[str] = field(default_factory=set, init=False, repr=False)

    def add_broken(self, path: str, message: str) -> None:
        """Record a file that could not be compiled or collected."""
        self.built = False
        if path not in self._broken:
            self._broken.add(path)
            self.tests.append(TestResult(path or "build", "failed", path, "", message))


@dataclass(frozen=True)
class Root:
    """Where the sandbox sees the project."""

    path: str

    def relative(self, path: str) -> str:
        path = posixpath.normpath(path[:MAX_PATH]) if path else ""
        return "" if path in (self.path, ".") else path.removeprefix(self.path.rstrip("/") + "/")

    def strip(self, text: str) -> str:
        """The text with the project's paths made relative."""
        if self.path not in text and "file://" not in text:
            return text
        text = text.replace(f"file://{quote(self.path)}/", "").replace(f"file://{self.path}/", "")
        return re.sub(rf"(?<![\w./]){re.escape(self.path)}/", "", text)

    def message(self, text: str) -> str:
        """A failure in short, without colours or the frames of libraries."""
        text = _FOREIGN_FRAME.sub("", plain(shorten(text, 20_000)))
        text = re.sub(r'^  File "(.*)", line (\d+)', r"  at \1:\2", text, flags=re.M)
        return shorten(self.strip(text).strip(), 1950)

    def test_id(self, path: str, title: str) -> str:
        return "::".join(filter(None, (path, self.strip(title))))


def plain(text: str) -> str:
    """Without terminal escapes, or the lone surrogates that JSON can carry but UTF-8 cannot."""
    return _ESCAPES.sub("", text).encode("utf-8", "replace").decode()


def json_object(text: str) -> dict[str, object]:
    import json

    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def string(record: dict[str, object], key: str) -> str:
    value = record.get(key)
    return plain(value) if isinstance(value, str) else ""
