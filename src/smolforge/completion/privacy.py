"""Which of a project's files, and which of their text, no model may see."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from smolforge import config
from smolforge.events import Settings
from smolforge.redaction import KEY_SIZE, Redactor, without_wrapped
from smolforge.workspace.ignore import LITTER, SECRETS, Layer, is_ignored, named, patterns
from smolforge.workspace.repository import Repository, global_ignores
from smolforge.workspace.scope import check_globs, selection

MAX_IGNORE_BYTES = 1 << 20
_KEY = re.compile("PRIVATE KEY(?: BLOCK)?-----")


class Privacy:
    """Judges by path, so it knows about files that were never saved. What git tracks in spite of a rule is withheld."""

    def __init__(self, root: Path, settings: Settings) -> None:
        check_globs("--read", settings.read, str(root))
        self._root = root
        self._repository = Repository.find(root)
        self._global = [] if self._repository else global_ignores(root)
        self._scopes: list[Callable[[str], bool]] = (
            [selection(settings.read), selection(settings.write)] if settings.read else []
        )
        home = os.path.realpath(config.home())
        hidden = [*map(os.path.realpath, settings.hide), *[home] * home.startswith(f"{root}/")]
        self._hidden = tuple(f"{path}/" for path in hidden)
        self._redactor = Redactor()
        self.redact = lru_cache(maxsize=4096)(self._redactor.text)  # each key asks about the same lines
        self._layers: dict[str, tuple[Layer, ...]] = {}
        self._reasons: dict[str, str] = {}

    def forget(self) -> None:
        """The ignore files will be read again."""
        self._layers.clear()
        self._reasons.clear()

    def objection(self, path: str) -> str:
        """Why the file is withheld, or nothing."""
        if self._scopes and not any(selects(path) for selects in self._scopes):
            return "is outside --read"
        return self._objection(path, is_folder=False)

    def is_open(self, folder: str) -> bool:
        return not self._shut(folder)

    def without_keys(self, text: str) -> str:
        """The lines of a private key or a wrapped secret show no sign of it, so it goes before any are picked out."""
        return self._redactor.text(text) if _KEY.search(text) else without_wrapped(text)

    def splits_secret(self, before: str, after: str) -> bool:
        """Whether one lies across this point, so that neither half might be known for what it is."""
        before, after, redact = before[-KEY_SIZE:], after[:KEY_SIZE], self._redactor.text
        whole = without_wrapped(before + after)
        if whole != before + after and whole != without_wrapped(before) + without_wrapped(after):
            return True
        if not _KEY.search(before + after):
            before, after = before.rpartition("\n")[2], after.partition("\n")[0]
        return redact(before) + redact(after) != redact(before + after)

    def _shut(self, folder: str) -> str:
        if folder and folder not in self._reasons:
            self._reasons[folder] = self._objection(folder, is_folder=True)
        return self._reasons.get(folder, "")

    def _objection(self, path: str, *, is_folder: bool) -> str:
        folder, _, name = path.rpartition("/")
        if reason := self._shut(folder):
            return reason
        if f"{self._root}/{path}/".startswith(self._hidden):
            return "is hidden"
        if named(SECRETS, name.lower(), is_folder):
            return "has the name of a secret"
        is_litter = name.lower() == ".git" or named(LITTER, name, is_folder)
        return "is ignored" if is_litter or is_ignored(self._rules(folder), path, is_folder) else ""

    def _rules(self, folder: str) -> tuple[Layer, ...]:
        if folder not in self._layers:
            if folder:
                above = self._rules(folder.rpartition("/")[0])
            else:
                outer = self._repository.outer_ignores() if self._repository else self._global
                above = tuple((patterns(text), 0, lead) for lead, text in outer)
            text = _text(f"{self._root}/{folder}/.gitignore")
            self._layers[folder] = ((patterns(text), len(folder) + bool(folder), ""), *above) if text else above
        return self._layers[folder]


def _text(path: str) -> str:
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            return os.fsdecode(file.read(MAX_IGNORE_BYTES))
    except OSError:
        return "*"  # rules that cannot be read might have hidden anything
