"""The editor at the other end: what it has open, and how to tell its user something."""

import asyncio
import textwrap
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from os import fsdecode
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes, urlsplit
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from smolforge import runs
from smolforge.text import decode, plain
from smolforge.version import __version__

MAX_MENTION = 64  # characters


@dataclass(frozen=True)
class Document:
    uri: str  # as the editor spells it
    named: Path  # as the editor knows it
    path: Path  # with links resolved
    text: str
    version: int | None


class Client(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls misplaces an incremental change that comes after a form feed.
        super().__init__("smolforge", __version__, types.TextDocumentSyncKind.Full)
        self._mentioned: set[str] = set()
        self._unsaved: dict[str, None] = {}  # addresses, in the order of their last changes

    @property
    def encoding(self) -> str:
        return types.PositionEncodingKind(self.workspace.position_encoding).value

    def document(self, uri: str) -> Document | None:
        """None unless it is a file that is open."""
        found, named = self.workspace.get_text_document(uri), _path(uri)
        if named is None or found.version is None:
            return None
        return Document(found.uri, named, runs.project(named), found.source, found.version)

    def documents(self, root: Path) -> dict[str, Document]:
        """Those open in a project, by their paths in it."""
        return self._by_path(root, [each.uri for each in self.workspace.text_documents.values()]) | self.unsaved(root)

    def unsaved(self, root: Path) -> dict[str, Document]:
        """Those of them with edits that are not on disk, the latest first."""
        return dict(reversed(self._by_path(root, self._unsaved).items()))

    def note(self, uri: str) -> None:
        """It was opened, changed, saved or closed. A file that changes under it later does not make it unsaved."""
        self._unsaved = {each: None for each in self._unsaved if unquote(each) != unquote(uri)}
        if (document := self.document(uri)) and not _is_on_disk(document):
            self._unsaved[uri] = None

    def root_of(self, path: Path) -> Path | None:
        """The innermost of the editor's folders that holds the file."""
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        roots = map(runs.project, filter(None, map(_path, uris)))
        return max(filter(path.is_relative_to, roots), default=None)

    def tell(self, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, _inert(text)))

    def mention(self, text: str) -> None:
        """Once and in one line, since Neovim stops the typing for a longer message. The log has all of it."""
        if text not in self._mentioned:
            self._mentioned.add(text)
            self.log(text)
            self.tell(textwrap.shorten(text, MAX_MENTION, placeholder=" …"))

    def log(self, text: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Log, _inert(text)))

    async def ask(self, text: str, *choices: str) -> str | None:
        actions = [types.MessageActionItem(choice) for choice in choices]
        params = types.ShowMessageRequestParams(types.MessageType.Info, _inert(text), actions)
        chosen = await self.window_show_message_request_async(params)
        return chosen.title if chosen else None

    @asynccontextmanager
    async def progress_bar(self, title: str, cancel: Callable[[], None]) -> AsyncIterator[Callable[[str], None]]:
        """Gives a function that says what is going on."""
        bar, token, window = self.work_done_progress, uuid4().hex, self.client_capabilities.window
        if window and window.work_done_progress:
            with suppress(JsonRpcException, TimeoutError):
                await asyncio.wait_for(bar.create_async(token), 5)
        if token not in bar.tokens:
            yield self.log
            return
        bar.tokens[token].add_done_callback(lambda _: cancel())
        bar.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
        try:
            yield lambda text: bar.report(token, types.WorkDoneProgressReport(message=_inert(text)))
        finally:
            bar.end(token, types.WorkDoneProgressEnd())

    def _by_path(self, root: Path, uris: Iterable[str]) -> dict[str, Document]:
        found = filter(None, map(self.document, uris))
        return {str(each.path.relative_to(root)): each for each in found if each.path.is_relative_to(root)}


def _is_on_disk(document: Document) -> bool:
    try:
        return document.path.is_file() and decode(document.path.read_bytes()) == plain(document.text)
    except OSError:
        return False


def _path(uri: str) -> Path | None:
    parts = urlsplit(uri)
    is_file = parts.scheme == "file" and parts.netloc in ("", "localhost")
    return Path(fsdecode(unquote_to_bytes(parts.path))) if is_file else None


def _inert(text: str) -> str:
    """Editors put messages on a terminal, or read links in them."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text).replace("](", "] (")
