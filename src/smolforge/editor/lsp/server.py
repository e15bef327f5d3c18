"""Serves one editor on standard input and output."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

from lsprotocol import types
from pygls.io_ import run_async

from smolforge.editor.lsp.client import Client
from smolforge.editor.lsp.fixes import FIX, STOP, Fixes
from smolforge.editor.lsp.suggestions import Suggestions
from smolforge.processes import take_streams


def serve(options: Mapping[str, object], prompt_tokens: str | None) -> int:
    """Returns the exit status."""
    incoming, outgoing = take_streams()
    return asyncio.run(_serve(incoming, outgoing, options, prompt_tokens))


async def _serve(incoming: int, outgoing: int, options: Mapping[str, object], prompt_tokens: str | None) -> int:
    client, reader, status = Client(), _Reader(incoming), 1
    suggestions, fixes = Suggestions(client, {**options, "prompt_tokens": prompt_tokens}), Fixes(client, options)
    _route(client, suggestions, fixes)
    client.protocol.set_writer(_Writer(outgoing))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, reader.feed_eof)
    try:
        await run_async(threading.Event(), reader, client.protocol, error_handler=client.report_server_error)
    except SystemExit as ended:  # how pygls takes the editor's `exit`
        status = int(ended.code or 0)
    except asyncio.IncompleteReadError:
        pass
    _, is_idle = await asyncio.gather(fixes.close(), suggestions.close())
    if not is_idle:  # a large project is still being indexed, and Python would wait for that thread
        sys.stderr.flush()
        os._exit(status)
    return status


def _route(client: Client, suggestions: Suggestions, fixes: Fixes) -> None:
    """pygls marks its handlers, which bound methods do not allow."""

    @client.feature(types.TEXT_DOCUMENT_INLINE_COMPLETION, types.InlineCompletionOptions())
    async def complete(params: types.InlineCompletionParams) -> types.InlineCompletionList:
        return types.InlineCompletionList(await suggestions.at(params))

    @client.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        client.note(params.text_document.uri)

    @client.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        suggestions.withdraw(params.text_document.uri)
        client.note(params.text_document.uri)

    @client.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        client.note(params.text_document.uri)

    @client.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        suggestions.withdraw(params.text_document.uri)
        client.note(params.text_document.uri)

    @client.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
    def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        return fixes.actions(params)

    @client.command(FIX)
    def fix(uri: str, request: str) -> None:
        fixes.start(uri, request)

    @client.command(STOP)
    def stop() -> None:
        fixes.stop()


class _Reader(asyncio.StreamReader):
    """pygls's own waits in a thread that would keep the process alive after a signal."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        threading.Thread(target=self._pump, args=(descriptor, asyncio.get_running_loop()), daemon=True).start()

    async def readline(self) -> bytes:
        await asyncio.sleep(0)  # a request starts before the next message can change its document
        return await super().readline()

    def _pump(self, descriptor: int, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while data := os.read(descriptor, 2**16):
                    loop.call_soon_threadsafe(self.feed_data, data)
            loop.call_soon_threadsafe(self.feed_eof)


class _Writer:
    """What is said after the editor has gone is dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, data: bytes) -> None:
        with suppress(ConnectionError):
            while data:
                data = data[os.write(self._descriptor, data) :]

    def close(self) -> None:
        pass
