"""A forgiving view of one folder of a project: a broken manifest reads as an empty one."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from smolforge.seams import Files
from smolforge.text import read_text

_VENDORED = re.compile(r"(?:^|/)(?:node_modules|vendor|third_party|site-packages|\.?venv|\.tox)/")


class Project:
    """Paths are relative to the folder, which is empty or ends in a slash."""

    def __init__(self, files: Files, folder: str = "") -> None:
        self._files = files
        self.folder = folder
        inside = (path[len(folder) :] for path in files.paths if path.startswith(folder))
        is_vendored = cache(_VENDORED.search)
        self.paths = [path for path in inside if not is_vendored(path[: path.rfind("/") + 1])]

    def text(self, path: str) -> str:
        return read_text(self._files, self.folder + path)

    def json(self, path: str) -> object:
        with suppress(ValueError, RecursionError):
            return json.loads(self.text(path))
        return None

    def toml(self, path: str) -> object:
        if not (text := self.text(path)):
            return {}
        import tomllib

        with suppress(ValueError, RecursionError):
            return tomllib.loads(text)
        return None

    def ini(self, path: str) -> object:
        if not (text := self.text(path)):
            return {}
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error):
            parser.read_string(text)
            return {section: dict(parser[section]) for section in parser.sections()}
        return None

    def anchored(self, glob: str) -> str:
        """A glob relative to this folder, as a .gitignore pattern for the whole project."""
        return "/" + escape(self.folder) + glob.removeprefix("./").lstrip("/")

    def literal(self, path: str) -> str:
        """The .gitignore pattern for just this file or folder."""
        return self.anchored(escape(path))

    def test_folders(self, tests: Iterable[str]) -> list[str]:
        """Patterns for the folders with a test-like name that really hold one of these test files."""
        folders = {path[: path.rfind("/") + 1] for path in tests}
        found = (
            re.match(r"(?:.*/)?(?:test|testing|specs?|(?:unit|integration)[_-]?tests?)/", path) for path in folders
        )
        return sorted({self.literal(match[0]) for match in found if match})


def escape(path: str) -> str:
    return re.sub(r"([\\*?\[\] ])", r"\\\1", path)


def table(value: object, *keys: str) -> dict[str, object]:
    """The table under these keys, or an empty one if the document has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    """A setting that is a list of strings, or one string of words."""
    if isinstance(value, str):
        return value.split()
    return [item for item in value if isinstance(item, str) and item.strip()] if isinstance(value, list) else []
