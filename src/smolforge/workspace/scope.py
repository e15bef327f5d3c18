"""The globs of --read and --write, and which files they keep from the model as the user's folder moves on."""

import re
import threading
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

from smolforge.events import Applied, Rebased, Settings
from smolforge.seams import Log, UsageError
from smolforge.text import matcher
from smolforge.workspace.paths import folders_of, parents, shown
from smolforge.workspace.snapshots import Entry, Listing, Snapshots

MAX_GLOBS, MAX_GLOB_LENGTH = 1000, 1000


@lru_cache(maxsize=16)
def selection(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """The last glob that matches a path or a folder above it decides. In git, `!secret/` would not undo `*`."""
    rules = [(matcher((_anchored(glob),)), not glob.startswith("!")) for glob in reversed(globs)]

    @lru_cache(maxsize=1 << 18)
    def selects(path: str) -> bool:
        return next((verdict for matches, verdict in rules if matches(shown(path))), False)

    return selects


def is_writable(settings: Settings, path: str) -> bool:
    """Whether --write leaves the path open."""
    return not settings.write or selection(settings.write)(path)


def check_globs(flag: str, globs: Sequence[str], root: str) -> None:
    if len(globs) > MAX_GLOBS:
        raise UsageError(f"{flag} is given {len(globs):,} times, and the limit is {MAX_GLOBS:,}. Name whole folders.")
    for glob in globs:
        if fault := _fault(glob, root):
            raise UsageError(f"{flag} {glob[:100]!r} {fault}")
    if globs and all(glob.startswith("!") for glob in globs):
        raise UsageError(f"{flag} has only exceptions, so it names no file. Put {flag} '*' before them.")


def check_found(globs: Sequence[str], paths: Collection[str], root: str) -> None:
    for glob in globs:
        if not glob.startswith("!") and not any(map(matcher((_anchored(glob),)), map(shown, paths))):
            raise UsageError(
                f"--read {glob!r} matches no file in {root}. Globs are in .gitignore syntax and start at that "
                "folder. An ignored file also needs --include."
            )


def _anchored(glob: str) -> str:
    """Without its `!`, and with `.` for the project's folder, as a shell completes it."""
    glob = glob.removeprefix("!")
    return (
        "*" if glob in (".", "./") else glob[1:] if glob.startswith("./") else f"\\{glob}" if glob[:1] == "!" else glob
    )


def _fault(glob: str, root: str) -> str:
    from pathspec import GitIgnoreSpec

    body = _anchored(glob)
    if len(glob) > MAX_GLOB_LENGTH or not glob.replace("\t", " ").isprintable():
        return f"is not one line of at most {MAX_GLOB_LENGTH:,} characters. Repeat the flag for each glob."
    if (f"{body}/".startswith((f"{root}/", "~/")) and glob.lstrip("!")[0] != ".") or ".." in body.split("/"):
        return f"does not start at the project's folder. Give it relative to {root}."
    if re.search(r"(?<!\\)\{[^{}]*,[^{}]*\}", body):
        return "has braces, which .gitignore syntax does not expand. Repeat the flag for each choice."
    try:
        is_valid = any(pattern.include for pattern in GitIgnoreSpec.from_lines([body]).patterns)
    except (ValueError, re.error):
        is_valid = False
    if not is_valid or "//" in body or "." in body.split("/"):
        return "is not a glob in .gitignore syntax. Examples: src/, '*.py', 'docs/**/*.md', '!src/vendor/'."
    return ""


class Scope:
    """Outside the scope, every file is as the base has it. The log says which snapshot the base is just now."""

    def __init__(self, settings: Settings, snapshots: Snapshots, base: str, log: Log) -> None:
        self.read, self.write = settings.read, settings.write
        self._snapshots, self._log, self._base = snapshots, log, base
        self._is_read, self._is_written = selection(self.read), selection(self.write)
        self._lock = threading.Lock()
        self._followed = 0  # events
        # With --read alone the model may create any file, so it matters who made one: the user's are hidden.
        self._theirs: set[str] = set()
        self._applied: set[str] = set()
        self._note(base)

    @property
    def state(self) -> tuple[str, int]:
        """The base, and a number that changes when further paths become hidden."""
        with self._lock:
            news = self._log.events[self._followed :]
            self._followed += len(news)
            for event in news:
                if isinstance(event, Rebased):
                    self._base = event.base
                    self._note(event.base)
                elif isinstance(event, Applied) and self.read and not self.write:
                    self._applied |= self._snapshots.listing(event.tree).keys() - self._theirs
            return self._base, len(self._theirs)

    @property
    def base(self) -> str:
        return self.state[0]

    def meet(self, folder: str) -> None:
        """Learn of the files in this snapshot of the user's folder, before any of them reaches the copy."""
        if self.base != folder:
            with self._lock:
                self._note(folder)

    def hides(self, path: str) -> bool:
        return not self.names(path) and (bool(self.write) or path in self._theirs)

    def names(self, path: str) -> bool:
        """Whether the globs themselves let the model see the path."""
        return not self.read or self._is_read(path) or self._is_written(path)

    def locks(self, path: str) -> bool:
        return not self._is_written(path) if self.write else path in self._theirs

    def seen(self, listing: Listing) -> dict[str, Entry]:
        return {path: entry for path, entry in listing.items() if not self.hides(path)}

    def confined(self, listing: Listing) -> dict[str, Entry]:
        """The listing without any change that the model may not make."""
        base = self._snapshots.listing(self.base)
        kept = {path: entry for path, entry in base.items() if self.locks(path)}
        folders = folders_of(kept)
        return kept | {
            path: entry
            for path, entry in listing.items()
            if not self.locks(path)
            and (path in base or (path not in folders and kept.keys().isdisjoint(parents(path))))
        }

    def _note(self, tree: str) -> None:
        if self.read and not self.write:
            paths = self._snapshots.listing(tree).keys() - self._applied
            self._theirs.update(path for path in paths if not self._is_read(path))
