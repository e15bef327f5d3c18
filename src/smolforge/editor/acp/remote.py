"""A conversation's process, as the agent sees it."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar, cast

from smolforge.conversation import Conversation
from smolforge.editor.acp.wire import GRACE_SECONDS, HEAD, Answer, Interrupt, Interrupted, Opening, Order, Outcome
from smolforge.events import Event
from smolforge.seams import SmolforgeError

P = ParamSpec("P")
T = TypeVar("T")


class Remote:
    """It takes one order at a time. It ends itself when its input closes, so it never outlives the agent."""

    def __init__(self, show: Callable[[Event], Awaitable[None]]) -> None:
        self._show = show
        self._process: asyncio.subprocess.Process | None = None
        self._is_working = False
        self._deadline: asyncio.TimerHandle | None = None

    @property
    def is_open(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def open(self, opening: Opening) -> None:
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "smolforge.editor.acp.child"),  # -P: the current folder is the project
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            await self._exchange(opening)
        except SmolforgeError:
            await self.close()
            raise

    async def call(self, act: Callable[Concatenate[Conversation, P], T], /, *args: P.args, **keywords: P.kwargs) -> T:
        """Something short, which is always finished."""
        return cast(T, await self._exchange(Order(act, args, keywords, can_stop=False)))

    async def work(self, act: Callable[Concatenate[Conversation, P], T], /, *args: P.args, **keywords: P.kwargs) -> T:
        """Something that `interrupt` stops."""
        try:
            self._is_working = True
            return cast(T, await self._exchange(Order(act, args, keywords, can_stop=True)))
        finally:
            self._is_working = False
            if self._deadline:
                self._deadline.cancel()
                self._deadline = None

    def answer(self, text: str) -> None:
        self._send(Answer(text))

    def interrupt(self) -> None:
        if self._is_working and self._deadline is None:
            self._send(Interrupt())
            self._deadline = asyncio.get_running_loop().call_later(GRACE_SECONDS, self._kill)

    async def close(self) -> None:
        """No order may be under way."""
        if (process := self._process) and process.stdin and process.stdout:
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.stdout.read(), GRACE_SECONDS)
            self._kill()
            await process.wait()
        self._process = None

    async def _exchange(self, request: Opening | Order) -> object:
        assert self._process and self._process.stdout
        stream = self._process.stdout
        self._send(request)
        try:
            while True:
                message = pickle.loads(await stream.readexactly(*HEAD.unpack(await stream.readexactly(HEAD.size))))
                if isinstance(message, Outcome):
                    break
                await self._show(message)
        except asyncio.IncompleteReadError:
            await self.close()
            if self._deadline:  # it did not stop in time
                raise Interrupted from None
            raise SmolforgeError(
                "The conversation's process ended unexpectedly; the editor's log of the agent may say why. "
                "The work is kept. Send another message, or /resume."
            ) from None
        except BaseException:  # or the rest of this order's messages would be taken for the next one's
            await self.close()
            raise
        if message.error:
            raise message.error
        return message.value

    def _send(self, message: object) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(pickle.dumps(message))

    def _kill(self) -> None:
        if self._process and self.is_open:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
