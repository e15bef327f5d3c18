"""Suggests code at a cursor, from the text around it and what the rest of the project says."""

import os
import re
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import MappingProxyType

from smolforge import runs, session
from smolforge.completion import trimming
from smolforge.completion.asking import Asker, Method
from smolforge.completion.context import gather
from smolforge.completion.cursor import MAX_FILE_BYTES, Cursor, locate
from smolforge.completion.index import Index
from smolforge.completion.privacy import Privacy
from smolforge.events import Record, Settings, Usage
from smolforge.models.infill import Gap
from smolforge.seams import Emit, UsageError
from smolforge.text import plain
from smolforge.workspace.intake import refuse_unfit

__all__ = ["MAX_FILE_BYTES", "Completer", "Completion", "complete", "locate"]

LOCAL_TOKENS, REMOTE_TOKENS = 400, 2000  # in a prompt
LOCAL_OUTPUT, REMOTE_OUTPUT = 48, 256
MIN_TOKENS, MAX_TOKENS = 200, 32_000

_NO_BUFFERS: Mapping[Path, str] = MappingProxyType({})


class Completion(Record, frozen=True, kw_only=True):
    """Its fields are the keys of `complete --json`: add to them, and rename none."""

    text: str = ""  # to insert at the cursor; empty: there is no suggestion
    reason: str = ""  # why there is none
    model: str | None = None  # None: none was asked
    method: Method | None = None
    sources: tuple[str, ...] = ()  # the other files that the model was shown parts of
    usage: Usage = Usage()


class WithheldError(UsageError):
    """No model may see the text at the cursor."""


class Completer:
    """Keeps a model and an index of the project for many requests, made one at a time."""

    def __init__(self, root: Path, options: Mapping[str, object], show: Emit) -> None:
        self._root = runs.project(root)
        if not self._root.is_dir():
            raise UsageError(f"There is no folder {self._root}. Name the project with -C.")
        given = dict(options)
        budget, is_alone = given.pop("prompt_tokens", None), given.pop("no_context", False)
        settings = session.settings_for(self._root, given, show)
        is_local = (settings.model or "local").partition(":")[0] == "local"
        output = LOCAL_OUTPUT if is_local else REMOTE_OUTPUT
        self._budget = _budget(budget, LOCAL_TOKENS if is_local else REMOTE_TOKENS, output, settings)
        self._privacy = Privacy(self._root, settings)
        if not is_alone:
            refuse_unfit(self._root)
        self._index = None if is_alone else Index(self._root, self._privacy)
        self._asker = Asker(settings, output, show)

    def complete(
        self,
        path: Path,
        text: str,
        offset: int,
        *,
        buffers: Mapping[Path, str] = _NO_BUFFERS,
        cancel: threading.Event | None = None,
    ) -> Completion:
        """`offset` counts code points in `text`, `buffers` has unsaved files, latest first. Raises ProviderError."""
        try:
            cursor = self._cursor(path, text, offset)
        except WithheldError as error:
            return Completion(reason=str(error).rstrip("."))
        gap = self._gap(cursor, buffers)
        until, chores = partial(trimming.is_enough, cursor=cursor), () if self._index is None else self._index.sweep()
        answer = self._asker.ask(gap, until, cancel or threading.Event(), chores)
        if answer is None:
            return Completion(reason="the request was cancelled")
        reply, method = answer
        ending = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
        suggestion = trimming.trim(reply.text, cursor, is_cut=reply.cut).replace("\n", ending)
        return Completion(
            text=suggestion,
            reason="" if suggestion else "the model had nothing to add",
            model=self._asker.name,
            method=method,
            sources=tuple(dict.fromkeys(snippet.path for snippet in gap.snippets)),
            usage=reply.usage,
        )

    def context(self, path: Path, text: str, offset: int, *, buffers: Mapping[Path, str] = _NO_BUFFERS) -> Gap:
        """What `complete` would show the model. Raises UsageError for a file that it may not see."""
        return self._gap(self._cursor(path, text, offset), buffers)

    def close(self) -> None:
        self._asker.close()

    def _cursor(self, path: Path, text: str, offset: int) -> Cursor:
        if not 0 <= offset <= len(text):
            raise UsageError(f"The offset {offset} is outside the text, which has {len(text)} characters.")
        self._privacy.forget()
        name = self._name(path)
        if len(text) > MAX_FILE_BYTES:
            raise WithheldError(f"{name} is over {MAX_FILE_BYTES >> 20} MB.")
        before, after = text[:offset], text[offset:]
        if self._privacy.splits_secret(before, after):
            raise WithheldError("the cursor is inside a secret.")
        return Cursor.at(name, self._privacy.without_keys(before), self._privacy.without_keys(after))

    def _name(self, path: Path) -> str:
        """Its path in the project. A link on the way is judged both by its own name and by where it leads."""
        real, given = Path(os.path.realpath(self._root / path)), Path(os.path.normpath(self._root / path))
        folders = {folder: Path(os.path.realpath(folder)) for folder in given.parents}
        if self._root not in real.parents or self._root not in folders.values():
            raise WithheldError(f"{path} is outside the project, {self._root}.")
        for each in dict.fromkeys([real, *(to / given.relative_to(folder) for folder, to in folders.items())]):
            if self._root in each.parents and (why := self._privacy.objection(str(each.relative_to(self._root)))):
                raise WithheldError(f"{each.relative_to(self._root)} {why}.")
        return str(real.relative_to(self._root))

    def _gap(self, cursor: Cursor, buffers: Mapping[Path, str]) -> Gap:
        if self._index is not None:
            unsaved = {}
            for path, text in buffers.items():
                with suppress(WithheldError):
                    unsaved[self._name(path)] = plain(text)
            # Whatever is saved of this file is out of date, and none of it may come back in through the index.
            self._index.refresh(cursor.path, unsaved | {cursor.path: ""})
        return gather(cursor, self._index, self._budget, self._privacy.redact)


def complete(
    file: str | os.PathLike[str],
    line: int,
    column: int,
    *,
    dir: runs.Folder = ".",
    text: str | None = None,
    on_event: Emit | None = None,
    **options: object,
) -> Completion:
    """Suggest code to insert before a line and column, counted from 1. `text` stands in for what the file holds."""
    root = runs.project(dir)
    place = locate(root, file, line, column, text)
    with closing(Completer(root, options, on_event or runs.ignore)) as completer:
        return completer.complete(*place)


def _budget(given: object, usual: int, output: int, settings: Settings) -> int:
    budget = usual if given is None else int(str(given)) if re.fullmatch("[0-9]{1,9}", str(given)) else 0
    if not MIN_TOKENS <= budget <= MAX_TOKENS:
        raise UsageError(f"--prompt-tokens must be a number from {MIN_TOKENS} to {MAX_TOKENS:,}, not {given!r}.")
    return max(MIN_TOKENS, min(budget, settings.context_window - output)) if settings.context_window else budget
