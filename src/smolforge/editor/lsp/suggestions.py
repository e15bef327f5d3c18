"""Inline completion: only the latest request reaches the model, and only once the typing pauses."""

import asyncio
import threading
import time
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from smolforge.editor.lsp.client import Client, Document
from smolforge.editor.lsp.positions import offset_at
from smolforge.events import Event, Notice, Progress
from smolforge.seams import ProviderError, SmolforgeError

if TYPE_CHECKING:
    from smolforge.completion import Completer, Completion

DEBOUNCE_SECONDS = 0.1
REST_SECONDS = 5.0  # after the model has failed, typing does not call it
CLOSING_SECONDS = 2.0


@dataclass(frozen=True)
class _Request:
    document: Document
    withdrawn: asyncio.Event = field(default_factory=asyncio.Event)
    cancel: threading.Event = field(default_factory=threading.Event)  # the same, for the model's thread

    def withdraw(self) -> None:
        self.withdrawn.set()
        self.cancel.set()


class Suggestions:
    def __init__(self, client: Client, options: Mapping[str, object]) -> None:
        self._client, self._options = client, options
        self._loop, self._thread = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        self._opened: tuple[Path, Completer] | None = None  # one project's, since each may hold a model in memory
        self._latest: _Request | None = None
        self._told: set[object] = set()
        self._rests_until = 0.0

    async def at(self, params: types.InlineCompletionParams) -> list[types.InlineCompletionItem]:
        """A request that is overtaken gets no items, which also clears what the editor still shows."""
        if self._latest:
            self._latest.withdraw()
        is_typing = params.context.trigger_kind == types.InlineCompletionTriggerKind.Automatic
        document = self._client.document(params.text_document.uri)
        if document is None or (is_typing and time.monotonic() < self._rests_until):
            return []
        request = self._latest = _Request(document)
        overtaken = asyncio.create_task(request.withdrawn.wait())
        answer = asyncio.create_task(self._ask(request, params.position, DEBOUNCE_SECONDS * is_typing))
        try:
            await asyncio.wait([overtaken, answer], return_when=asyncio.FIRST_COMPLETED)
            text = "" if request.withdrawn.is_set() else answer.result()
        finally:  # this is also where `$/cancelRequest` arrives
            request.withdraw()
            answer.cancel()
        # With LF whatever the file has: editors convert it, and Neovim would insert a CR as text.
        here = types.Range(params.position, params.position)
        return [types.InlineCompletionItem(text.replace("\r\n", "\n"), range=here)] if text else []

    def withdraw(self, uri: str) -> None:
        """The text has changed, so what is being written for it would not fit."""
        if self._latest and self._latest.document.uri == uri:
            self._latest.withdraw()

    async def close(self) -> bool:
        """Says whether the model's thread has finished."""
        if self._latest:
            self._latest.withdraw()
        closing = self._loop.run_in_executor(self._thread, self._close)
        await asyncio.wait([closing], timeout=CLOSING_SECONDS)
        return closing.done()

    async def _ask(self, request: _Request, position: types.Position, delay: float) -> str:
        await asyncio.sleep(delay)
        client, document = self._client, request.document
        if (root := client.root_of(document.path)) is None:
            client.mention("No completions in files outside the editor's project folders.")
            return ""
        buffers = {each.named: each.text for each in client.unsaved(root).values()}
        offset = offset_at(document.text, position, client.encoding)

        def complete() -> "Completion":
            completer = self._completer(root)
            return completer.complete(document.named, document.text, offset, buffers=buffers, cancel=request.cancel)

        try:
            found = await self._loop.run_in_executor(self._thread, complete)
        except ProviderError as error:  # its words may differ each time
            self._rests_until = time.monotonic() + REST_SECONDS
            self._tell_once(ProviderError, f"No completions: {error}")
        except SmolforgeError as error:
            self._tell_once(str(error), f"No completions: {error}")
        except Exception as error:  # a bug, which must not come up with every key
            traceback.print_exc()
            self._tell_once(type(error), f"Completion failed with {error!r}.")
        else:
            if found.text:
                self._told.discard(ProviderError)
            elif found.model is None and not request.cancel.is_set():  # the file is withheld
                client.mention(f"No completions: {found.reason}.")
            return found.text
        return ""

    def _completer(self, root: Path) -> "Completer":
        from smolforge.completion import Completer

        if self._opened is None or self._opened[0] != root:
            completer = Completer(root, self._options, self._show)  # a folder that is refused unloads no model
            self._close()
            self._opened = root, completer
        return self._opened[1]

    def _close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            opened[1].close()

    def _show(self, event: Event) -> None:
        with suppress(RuntimeError):  # the loop has closed
            if isinstance(event, Notice):
                self._loop.call_soon_threadsafe(self._client.mention, event.text)
            elif isinstance(event, Progress) and event.total:
                self._loop.call_soon_threadsafe(self._client.mention, f"{event.total / 1e6:,.0f} MB: {event.text}")

    def _tell_once(self, cause: object, text: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            self._client.tell(text, types.MessageType.Error)
