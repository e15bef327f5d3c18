"""The editor at the other end: what it has open, and how to tell its user something."""

import asyncio
import textwrap
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from os import fsdecode
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from smolforge import runs
from smolforge.version import __version__

MAX_MENTION = 64  # characters


@dataclass(frozen=True)
class Document:
    uri: str  # as the editor spells it
    path: Path  # with links resolved
    text: str
    version: int | None


class Client(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls misplaces an incremental change that comes after a form feed.
        super().__init__("smolforge", __version__, types.TextDocumentSyncKind.Full)
        self._mentioned: set[str] = set()

    @property
    def encoding(self) -> str:
        return types.PositionEncodingKind(self.workspace.position_encoding).value

    def document(self, uri: str) -> Document | None:
        """None unless it is a file that is open."""
        found, path = self.workspace.get_text_document(uri), _path(uri)
        return Document(found.uri, path, found.source, found.version) if path and found.version is not None else None

    def documents(self, root: Path) -> dict[str, Document]:
        """Those open in a project, by their paths in it."""
        found = (self.document(each.uri) for each in self.workspace.text_documents.values())
        return {str(each.path.relative_to(root)): each for each in found if each and each.path.is_relative_to(root)}

    def root_of(self, path: Path) -> Path | None:
        """The innermost of the editor's folders that holds the file."""
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        return max((root for root in map(_path, uris) if root and path.is_relative_to(root)), default=None)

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


def _path(uri: str) -> Path | None:
    parts = urlsplit(uri)
    is_file = parts.scheme == "file" and parts.netloc in ("", "localhost")
    return runs.project(fsdecode(unquote_to_bytes(parts.path))) if is_file else None


def _inert(text: str) -> str:
    """Editors put messages on a terminal, or read links in them."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text).replace("](", "] (")
