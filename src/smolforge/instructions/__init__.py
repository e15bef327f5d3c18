"""The standing instructions in AGENTS.md: which of them apply to some paths, and how they read in a prompt."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from smolforge.events import Notice, Settings
from smolforge.instructions.reading import head, project_text, user_text
from smolforge.seams import Files, Log
from smolforge.text import without_root

NAMES = ("AGENTS.md", "CLAUDE.md")
MAX_FILE = 24_000  # characters of one file; twice that for all that are given at once
MAX_PATH = 1000  # characters
LOCAL_WINDOW = 8192  # tokens


class Instructions(Struct, frozen=True):
    origin: str
    folder: str  # where they apply; empty for everywhere
    text: str

    def section(self, most: int) -> str:
        text = head(self.text, most)
        rest = f"\n[{len(self.text) - len(text):,} more characters are left out]" * (text != self.text)
        scope = f"files under {self.folder}/, over any that are more general" if self.folder else "all your work"
        return f'<instructions from="{self.origin}" for="{scope}">\n{text}{rest}\n</instructions>'


class Guide:
    """The instruction files of one snapshot."""

    def __init__(self, files: Files, log: Log) -> None:
        self._files, self._log = files, log
        self._paths = {path for path in files.paths if path.rpartition("/")[2] in NAMES}
        self.folders = {posixpath.dirname(path) for path in self._paths} - {""}

    def general(self, config: Path | None) -> list[Instructions]:
        """The user's own, and then the project's."""
        own = ((config and user_text(config / NAMES[0])) or "").strip()
        return [*[Instructions(f"the user's own {NAMES[0]}", "", own)] * bool(own), *self._of("")]

    def nested(self, paths: Iterable[str]) -> list[Instructions]:
        """Those of the folders that hold these paths, in the order of the paths and from the outside in."""
        folders = dict.fromkeys(folder for path in paths for folder in _folders(path) if folder in self.folders)
        return [each for folder in folders for each in self._of(folder)]

    def sections(self, found: Sequence[Instructions], most: int, seen: str) -> str:
        """Those that are not in `seen`, nearest last. What does not fit waits for a tool call in its folder."""
        room, kept = 2 * most, list[Instructions]()
        for each in found:
            if each.section(most) not in seen and (room := room - min(len(each.text), most)) >= 0:
                kept.append(each)
                if len(each.text) > most:
                    cut = f"has {len(each.text):,} characters, and the model is given only the first {most:,}"
                    notify(self._log, f"Instructions are cut: {each.origin} {cut}. Put what matters most first.")
        return "\n\n".join(each.section(most) for each in nearest_last(kept))

    def _of(self, folder: str) -> Iterator[Instructions]:
        for path in (posixpath.join(folder, name) for name in NAMES):
            text = project_text(self._files, path) if path in self._paths else ""
            if text is None:
                notify(self._log, f"{path} is ignored: it must be text, or a relative link to a file the model sees.")
            elif text.strip():
                yield Instructions(path, folder, text.strip())
                return


def nearest_last(found: Iterable[Instructions]) -> list[Instructions]:
    return sorted(found, key=lambda each: each.folder.count("/") + bool(each.folder))


def named(text: str, root: str) -> list[str]:
    """Every word of a message or a command that could be a path in the project."""
    words = re.findall(r"[^\s\"'`=;:,|&<>()*?!]+", without_root(text, root))
    return list(dict.fromkeys(form for word in words for form in (word, word.removeprefix("@").rstrip("."))))


def room(settings: Settings, most: int) -> int:
    """So many characters, or about a sixth of a window that is known to be small."""
    is_local = (settings.model or "local").partition(":")[0] == "local"
    window = settings.context_window or LOCAL_WINDOW * is_local
    return min(most, window // 2) if window else most


def notify(log: Log, text: str) -> None:
    """Once in a run, however many rounds it has."""
    if Notice(text) not in log.events:
        log.emit(Notice(text))


def _folders(path: str) -> Iterator[str]:
    parts = posixpath.normpath(path[:MAX_PATH]).split("/")
    return ("/".join(parts[: count + 1]) for count in range(len(parts)))
