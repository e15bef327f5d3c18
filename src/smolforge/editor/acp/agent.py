"""The protocol's methods, on standard input and output."""

import asyncio
import os
import signal
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

import acp
from acp import schema

from smolforge import runs
from smolforge.editor.acp import commands, inputs
from smolforge.editor.acp.chat import Chat
from smolforge.editor.acp.markdown import line
from smolforge.editor.acp.wire import Opening
from smolforge.seams import SmolforgeError, UsageError
from smolforge.version import __version__

MAX_SESSIONS = 64  # open at once
PAGE = 100  # of the list of sessions

_INVALID, _INTERNAL, _NOT_FOUND = -32602, -32603, -32002


class Agent:
    """A session's id is that of its run."""

    def __init__(self, options: Mapping[str, object]) -> None:
        self._options = options
        self._chats: dict[str, Chat] = {}
        self._chores: set[asyncio.Task[None]] = set()

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        sessions = schema.SessionCapabilities(
            list=schema.SessionListCapabilities(),
            resume=schema.SessionResumeCapabilities(),
            close=schema.SessionCloseCapabilities(),
        )
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True),
            session_capabilities=sessions,
        )
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            auth_methods=[],
            agent_info=schema.Implementation(name="smolforge", version=__version__),
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[inputs.Server] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explained():
            chat = await self._open(cwd, mcp_servers, None)
        self._offer_commands(chat)
        return schema.NewSessionResponse(session_id=chat.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[inputs.Server] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explained():
            chat = await self._reopen(cwd, mcp_servers, session_id)
            await chat.prompt(commands.recap, None)
        self._offer_commands(chat)
        return schema.LoadSessionResponse()

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: list[inputs.Server] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with _explained():
            self._offer_commands(await self._reopen(cwd, mcp_servers, session_id))
        return schema.ResumeSessionResponse()

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _explained():
            if cursor and not (cursor.isdecimal() and len(cursor) < 10):
                raise UsageError("That is not a cursor from this list. Start again without one.")
            root, end = runs.project(cwd) if cwd else None, int(cursor or 0) + PAGE
            found = await asyncio.to_thread(runs.summaries, root, end + 1)
            updated = await asyncio.to_thread(runs.updated, [each.run for each in found[end - PAGE : end]])
        sessions = [
            schema.SessionInfo(
                session_id=each.run,
                cwd=cwd or each.dir,
                title=line(each.request, 100),
                updated_at=datetime.fromtimestamp(updated.get(each.run, each.started), UTC).isoformat(),
            )
            for each in found[end - PAGE : end]
            if each.state != "discarded" and not each.pruned and (root is None or each.dir == str(root))
        ]
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=str(end) if len(found) > end else None)

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        chat = self._chat(session_id)
        await asyncio.shield(chat.close())
        self._chats.pop(session_id, None)
        return schema.CloseSessionResponse()

    async def prompt(self, session_id: str, prompt: list[inputs.Block], **_: Any) -> schema.PromptResponse:
        chat = self._chat(session_id)
        with _explained():
            text, notices = inputs.message_of(prompt, chat.folder)
            if not text.strip():
                raise UsageError("The message has no text. Say what to build or change.")
            chat.notices += notices
            if command := commands.command_in(text):
                return schema.PromptResponse(stop_reason=await chat.prompt(command, None))
            return schema.PromptResponse(stop_reason=await chat.prompt(partial(commands.say, text=text), text))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if chat := self._chats.get(session_id):
            chat.cancel()

    async def close(self) -> None:
        await asyncio.gather(*(chat.close() for chat in self._chats.values()))

    def _chat(self, session_id: str) -> Chat:
        if session_id not in self._chats:
            raise acp.RequestError(_NOT_FOUND, f"The session {session_id!r} is not open. Load it, or start a new one.")
        return self._chats[session_id]

    async def _open(self, cwd: str, given: list[inputs.Server] | None, run: str | None) -> Chat:
        if len(self._chats) >= MAX_SESSIONS:
            raise UsageError(f"{MAX_SESSIONS} conversations are open. Close some, or restart the agent.")
        folder = inputs.folder_of(cwd)
        servers, notices = inputs.servers_of(given or (), folder)
        chat = Chat(self._client, Opening(str(folder), self._options, servers, run))
        chat.notices += notices
        await chat.open()
        self._chats[chat.id] = chat
        return chat

    async def _reopen(self, cwd: str, given: list[inputs.Server] | None, run: str) -> Chat:
        stored = await asyncio.to_thread(runs.summaries, runs.project(inputs.folder_of(cwd)), 2**31)
        if not any(each.run == run and each.dir == str(runs.project(cwd)) for each in stored):
            raise acp.RequestError(_NOT_FOUND, f"There is no conversation {run!r} in {cwd}. Start a new one.")
        if run in self._chats:
            await self.close_session(run)
        return await self._open(cwd, given, run)

    def _offer_commands(self, chat: Chat) -> None:
        """Once this request is answered, since until then the editor does not know the session."""

        async def offer(request: asyncio.Task[Any]) -> None:
            await asyncio.wait([request])
            await chat.send([commands.offered()])

        if request := asyncio.current_task():
            self._chores.add(chore := asyncio.create_task(offer(request)))
            chore.add_done_callback(self._chores.discard)


def serve(options: Mapping[str, object]) -> int:
    """Until standard input closes, or a signal comes. Returns the exit status."""
    for descriptor in (0, 1):
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)):
            raise UsageError("smolforge acp talks to an editor over pipes. Have the editor start it: see docs/acp.md.")
    return asyncio.run(_serve(Agent(options)))


async def _serve(agent: Agent) -> int:
    # The SDK answers for the methods that this agent lacks.
    serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, agent)))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with suppress(asyncio.CancelledError, ConnectionError):
            await serving
    finally:
        await agent.close()
    return 130 if serving.cancelling() else 0


@contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message, and seldom its data."""
    try:
        yield
    except SmolforgeError as error:
        raise acp.RequestError(
            _INVALID if isinstance(error, UsageError) else _INTERNAL, line(str(error), 4000)
        ) from None
