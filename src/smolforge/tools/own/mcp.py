"""MCP servers, through the official SDK. All of its asynchronous work stays in one background thread."""

import asyncio
import json
import logging
import os
import re
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import anyio
import httpx2
import msgspec
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from smolforge.extensions import McpServer
from smolforge.seams import MalformedCallError, ToolError, ToolSpec
from smolforge.tools.own.source import PROJECT_VARIABLE, START_SECONDS, Shell, Stderr, tethered
from smolforge.version import __version__

MAX_TOOLS = 1000  # of one server, and as many pages

_REFERENCE = re.compile(r"\$(\$)(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")
_LOOP_LOCK = threading.Lock()


class Server:
    def __init__(self, server: McpServer, project: Path) -> None:
        self.target, self.prefix, self.timeout = f"mcp.{server.name}", f"{server.name}_", server.address.timeout
        self._server, self._project = server, project
        self._secrets: dict[str, str] = {}  # a value, and what stands for it in a message
        self._life: Future[None] | None = None

    def start(self) -> None:
        self._ready: Future[tuple[Client, list[types.Tool]]] = Future()
        self._stop, self._stderr, self._status = asyncio.Event(), Stderr(), 0
        with _LOOP_LOCK:
            self._life = asyncio.run_coroutine_threadsafe(self._live(), _loop())

    def tools(self) -> list[ToolSpec]:
        found, allowed = self._connection(None)[1], self._server.address.tools
        if missing := [name for name in allowed or () if all(tool.name != name for tool in found)]:
            self.close()
            raise ToolError(f"It has no tool {missing[0]}. Its tools are {', '.join(tool.name for tool in found)}.")
        return [
            ToolSpec(tool.name, tool.description or tool.title or tool.name, tool.input_schema)
            for tool in found
            if allowed is None or tool.name in allowed
        ]

    def call(self, name: str, arguments: str, timeout: float, sh: Shell) -> str:
        try:
            given = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise MalformedCallError(f"The arguments must be a JSON object: {error}. Nothing was done.") from None
        if self._life is None or self._life.done():
            self.close()
            self.start()
        began = _loop().time()
        client, found = self._connection(timeout)
        schema = next((tool.input_schema for tool in found if tool.name == name), {})
        given = {key: value for key, value in given.items() if value is not None or _takes_null(schema, key)}
        pending = asyncio.run_coroutine_threadsafe(client.call_tool(name, given), _loop())
        try:
            result = pending.result(max(began + timeout - _loop().time(), 0))
        except TimeoutError:
            raise ToolError(f"{self.target} gave no answer in {timeout:.3g} seconds. It may still act.") from None
        except Exception as error:
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise ToolError(self._explain(error)) from None
            raise ToolError(f"{self.target} failed; the next call connects again. {self._failure(error)}") from None
        finally:
            pending.cancel()  # which tells the server
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    def close(self) -> None:
        life, self._life = self._life, None
        if life:
            _loop().call_soon_threadsafe(self._stop.set)
            with suppress(TimeoutError):
                life.result(15)  # the SDK bounds each step of the shutdown
            self._stderr.file.close()

    def _connection(self, timeout: float | None) -> tuple[Client, list[types.Tool]]:
        try:
            return self._ready.result(timeout)
        except Exception as error:
            raise ToolError(self._failure(error)) from None

    async def _live(self) -> None:
        """The SDK's scopes must be entered and left in one task, so this one lasts as long as the connection."""
        ready, stop = self._ready, self._stop
        failure: Exception = TimeoutError()

        async def until_stopped() -> None:
            await stop.wait()
            scope.cancel()

        scope = anyio.CancelScope(deadline=anyio.current_time() + (self.timeout or START_SECONDS))
        watcher = asyncio.create_task(until_stopped())
        try:
            with scope:
                who = types.Implementation(name="smolforge", version=__version__)
                async with Client(self._transport(), client_info=who, validate_tool_results=False) as client:
                    found = await _listed(client)
                    scope.deadline = float("inf")
                    ready.set_result((client, found))
                    await anyio.sleep_forever()
        except Exception as error:
            failure = error
        finally:
            watcher.cancel()
            if not ready.done():
                ready.set_exception(failure)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        address = self._server.address
        if address.command:
            words = [os.path.expanduser(self._expand(word)) for word in (address.command, *address.args)]
            program, *arguments = tethered(words)
            env = {PROJECT_VARIABLE: str(self._project), **self._secret(address.env)}
            parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=self._server.folder)
            async with stdio_client(parameters, self._stderr.file) as streams:
                yield streams
            return

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":  # the SDK's errors leave the status out
                self._status = response.status_code

        url, headers = self._expand(address.url), self._secret(address.headers)
        if wrong := [name for name, value in headers.items() if not (value.isascii() and value.isprintable())]:
            raise ToolError(f"The header {wrong[0]} must be one line of ASCII.")
        is_local = httpx2.URL(url).host in ("localhost", "127.0.0.1", "::1")  # no proxy can reach that
        async with (
            httpx2.AsyncClient(
                headers=headers,
                timeout=httpx2.Timeout(START_SECONDS, read=None),
                event_hooks={"response": [note]},
                transport=httpx2.AsyncHTTPTransport() if is_local else None,
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=2**26, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _expand(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            escaped, name, default = found.groups()
            if escaped or name == PROJECT_VARIABLE:
                return escaped or str(self._project)
            if given := os.environ.get(name):
                self._secrets[given] = f"${{{name}}}"
            elif default is None and given is None:
                raise ToolError(f"It needs the variable {name}, which is not set.")
            return given or default or ""

        return _REFERENCE.sub(value, text)

    def _secret(self, table: dict[str, str]) -> dict[str, str]:
        expanded = {name: self._expand(value) for name, value in table.items()}
        self._secrets = {**{value: f"[{name}]" for name, value in expanded.items()}, **self._secrets}
        return expanded

    def _failure(self, error: BaseException) -> str:
        self.close()
        return self._explain(error, self._stderr.last_words())

    def _explain(self, error: BaseException, stderr: str = "") -> str:
        """The cause, fit to be stored with the run."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        text = f"{(str(error) or type(error).__name__).removesuffix('.')}."
        if isinstance(error, TimeoutError):
            text = "It did not start in time. If it needs longer, raise its `timeout`."
        elif isinstance(error, httpx2.TransportError):
            text = f"{text} Check its `url`, and that it is running."
        elif self._status >= 400:
            text = f"HTTP {self._status}: {text}" + " Check its `headers`." * (self._status in (401, 403))
        text += stderr
        for value in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(value, self._secrets[value]) if len(value) >= 6 else text
        return text


@cache
def _loop() -> asyncio.AbstractEventLoop:
    for name in ("mcp", "client"):  # or Python would print the SDK's log on the terminal
        logging.getLogger(name).addHandler(logging.NullHandler())
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop


async def _listed(client: Client) -> list[types.Tool]:
    found: list[types.Tool] = []
    cursor = None
    if client.server_capabilities.tools is None:
        return found
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        found += page.tools
        if len(found) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return found
    raise ToolError(f"Its list of tools goes on past {MAX_TOOLS:,}.")


def _takes_null(schema: dict[str, Any], key: str) -> bool:
    """Models send null for an argument that they mean to leave out."""
    properties = schema.get("properties")
    return not isinstance(properties, dict) or "'null'" in str(properties.get(key))


def _text(result: types.CallToolResult) -> str:
    parts = []
    for block in result.content:
        if isinstance(block, types.TextContent):
            parts.append(block.text)
        elif isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
            parts.append(block.resource.text)
        elif isinstance(block, types.ResourceLink):
            parts.append(f"{block.name}: {block.uri}")
        else:
            parts.append(f"[{block.type} left out: only text is passed on]")
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts)
