"""Completes /commands and @files."""

import heapq
import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from smolforge.conversation import Conversation
from smolforge.seams import SmolforgeError
from smolforge.text import decode, matcher

MAX_OFFERED = 30
MAX_WALKED = 200_000  # files
PATIENCE = 3.0  # seconds, for listing a folder

_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]*)|([^\s"]*))\Z')
_COMMAND = re.compile(r"/[a-z]*")
_NEVER = (".*/", "node_modules/", "__pycache__/", "venv/", "target/")


class Completions(Completer):
    def __init__(self, conversation: Conversation, commands: Mapping[str, str]) -> None:
        self._conversation, self._commands = conversation, commands
        self._paths: list[str] | None = None

    def forget(self) -> None:
        self._paths = None

    def wanted(self, document: Document) -> bool:
        return bool(_COMMAND.fullmatch(document.text) or _mention(document))

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if _COMMAND.fullmatch(typed := document.text_before_cursor):
            for name, purpose in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=purpose)
        elif mention := _mention(document):
            for path in best(self._listed(), mention[1] or mention[2] or ""):
                text = f"@{path}" if re.fullmatch(r"[\w./+-]*\w", path) else f'@"{path}"'
                yield Completion(text, -len(mention[0]), display=path)

    def _listed(self) -> list[str]:
        """The folder has what the user has just made, and the copy what the model has."""
        if (paths := self._paths) is None:
            found = set[str]()
            with suppress(SmolforgeError):
                found.update(self._conversation.readable(listing(self._conversation.root)))
                found.update(self._conversation.files())
            paths = self._paths = [path for path in found if path.isprintable() and '"' not in path]
        return paths


def best(paths: Sequence[str], query: str) -> list[str]:
    """Paths that hold the query's letters in order: first those whose name starts with it, and short before long."""
    query = query.lower().removeprefix("./")
    holds = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match

    def rank(path: str) -> tuple[int, int, str]:
        whole = path.lower()
        name = whole.rpartition("/")[2]
        tests = (name.startswith(query), whole.startswith(query), query in name, query in whole, bool(holds(name)))
        return (*tests, True).index(True), len(path), path

    return heapq.nsmallest(MAX_OFFERED, (path for path in paths if holds(path.lower())), key=rank)


def listing(root: Path) -> list[str]:
    """The folder's files, without the ignored ones."""
    # A repository's own configuration could name a program to run as its monitor.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
        )
        if done.stdout:
            return os.fsdecode(done.stdout).split("\0")[:-1]
    return _walk(root)


def _walk(root: Path) -> list[str]:
    is_ignored = matcher(_NEVER)
    with suppress(OSError, ValueError):
        if (rules := root / ".gitignore").is_file():
            is_ignored = matcher((*_NEVER, *decode(rules.read_bytes()).split("\n")))
    found: list[str] = []
    deadline = time.monotonic() + PATIENCE
    for folder, folders, names in os.walk(root):
        prefix = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
        folders[:] = [name for name in folders if not is_ignored(f"{prefix}{name}/")]
        found += [prefix + name for name in names if not is_ignored(prefix + name)]
        if len(found) > MAX_WALKED or time.monotonic() > deadline:
            break
    return found


def _mention(document: Document) -> re.Match[str] | None:
    cursor = document.cursor_position
    return _MENTION.search(document.text, max(cursor - 300, 0), cursor)
