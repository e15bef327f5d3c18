"""One of the editor's sessions: its process, its prompts in turn, and their cancellation."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import acp
from acp import schema

from smolforge.conversation import Conversation
from smolforge.editor.acp import standing
from smolforge.editor.acp.outcome import YES
from smolforge.editor.acp.remote import Remote
from smolforge.editor.acp.transcript import Transcript
from smolforge.editor.acp.updates import Update, ended, note
from smolforge.editor.acp.wire import Interrupted, Opening
from smolforge.events import Asked, Event, Notice, RunStarted, Settings
from smolforge.seams import SmolforgeError
from smolforge.session import FIXED

Act = Callable[["Chat"], Awaitable[schema.StopReason | None]]


class Chat:
    """A question from the model ends the prompt but not the act, which the next prompt takes up with its answer."""

    def __init__(self, client: acp.Client, opening: Opening) -> None:
        self.id = opening.run or ""
        self.folder = Path(opening.folder)
        self.is_stored = bool(opening.run)
        self.notices: list[Notice] = []  # for the next prompt, since editors may drop what is said between two
        self.remote = Remote(self._show)
        self._client, self._opening = client, opening
        self._transcript = Transcript(self.folder)
        self._lock = asyncio.Lock()
        self._act: asyncio.Task[schema.StopReason] | None = None
        self._stop = asyncio.Event()  # of that act
        self._asked = asyncio.Event()
        self._cancels = 0

    async def open(self) -> None:
        """Start its process, or start it again."""
        if self.remote.is_open:
            return
        opening = self._opening
        if self.is_stored:  # a stored run keeps what was fixed at its start
            options = {name: value for name, value in opening.options.items() if name not in FIXED}
            await self.remote.open(replace(opening, options=options, run=self.id))
            self._check_servers(await self.remote.call(standing.settings))
        else:
            await self.remote.open(opening)
            self.id = await self.remote.call(Conversation.reserve, self.id)

    async def replay(self) -> None:
        await self.send(self._transcript.replay(await self.remote.call(standing.events)))

    async def prompt(self, act: Act, answer: str | None) -> schema.StopReason:
        """`answer` is what the prompt means if a question is open. None drops the question."""
        cancels = self._cancels
        async with self._lock:
            if self._act and (answer is None or self._stop.is_set() or not self._asked.is_set()):
                await self._finish()
            if cancels != self._cancels:
                return "cancelled"
            self._asked.clear()
            if self._act:
                self.remote.answer(answer or "")
            else:
                self._stop = asyncio.Event()
                self._act = asyncio.create_task(self._perform(act))
            try:
                await _either(self._act, self._asked)
                if self._stop.is_set():
                    await asyncio.wait([self._act])
            except asyncio.CancelledError:
                self._interrupt()
                raise
            if not self._act.done():
                return "end_turn"
            done, self._act = self._act, None
            return done.result()

    def cancel(self) -> None:
        self._cancels += 1
        self._interrupt()

    async def close(self) -> None:
        self.cancel()
        async with self._lock:
            await self._finish()
            await self.remote.close()

    def check_stop(self) -> None:
        if self._stop.is_set():
            raise Interrupted

    async def send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            with suppress(ConnectionError):  # the editor has gone, and the agent is about to end
                await self._client.session_update(self.id, update)

    async def tell(self, markdown: str) -> None:
        await self.send([*self._transcript.settle(ok=True), note(markdown)])

    async def is_allowed(self, call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> bool:
        """Anything but a clear yes is a no. After a yes, the caller ends the call."""
        self.check_stop()
        await self.send([schema.ToolCallStart(**dict(call))])
        request = asyncio.create_task(self._client.request_permission(self.id, call, list(options)))
        await _either(request, self._stop)
        outcome = request.result().outcome if request.done() and not request.exception() else None
        request.cancel()
        if isinstance(outcome, schema.AllowedOutcome) and outcome.option_id == YES and not self._stop.is_set():
            return True
        await self.send([ended(call.tool_call_id, ok=False)])
        return False

    async def _perform(self, act: Act) -> schema.StopReason:
        try:
            await self.open()
            self.check_stop()
            await self._show(None)
            reason = await act(self)
            await self.send(self._transcript.settle(ok=True))
        except Interrupted:
            return "cancelled"
        except SmolforgeError as error:
            if not self._stop.is_set():
                raise
            await self._show(Notice(str(error)))  # the protocol lets a cancelled prompt end in one way only
            return "cancelled"
        finally:
            await self.send(self._transcript.settle())
        return "cancelled" if self._stop.is_set() else reason or "end_turn"

    async def _show(self, event: Event | None) -> None:
        if isinstance(event, RunStarted):
            self.is_stored = True
            self._check_servers(event.settings)
        if self._act is None:
            self.notices += [event] if isinstance(event, Notice) else []
            return
        waiting, self.notices = self.notices, []
        for each in filter(None, (*waiting, event)):
            await self.send(self._transcript.show(each))
        if isinstance(event, Asked):
            self._asked.set()

    def _check_servers(self, settings: Settings) -> None:
        if self._opening.servers and (settings.strategy != "free" or settings.minimal):
            why = "they need the free strategy, which is for capable models, and no --minimal"
            self.notices.append(Notice(f"The editor's MCP servers are not used: {why}."))

    def _interrupt(self) -> None:
        self._stop.set()
        self.remote.interrupt()

    async def _finish(self) -> None:
        """End an act whose prompt is over, so that nobody waits for its outcome."""
        if self._act:
            self._interrupt()
            await asyncio.wait([self._act])
            self._act.exception()
            self._act = None


async def _either(task: asyncio.Task[object], event: asyncio.Event) -> None:
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
