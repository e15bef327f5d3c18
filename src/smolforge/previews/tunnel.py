"""Connections to a web server in a sandbox that has no network, over nothing but commands and files."""

import itertools
import shlex
import socket
import threading
from contextlib import suppress
from pathlib import Path

from smolforge.previews import relay
from smolforge.seams import Sandbox, SandboxError

_PATIENCE = 30.0  # seconds for one exchange
_BUSY, _WAITING, _IDLE = 0.002, 0.1, 1.0  # seconds between exchanges


class Tunnel:
    """One thread calls `turn` again and again. Any may call `connect` and `wake`."""

    def __init__(self, sandbox: Sandbox, command: str) -> None:
        self.port = 0  # in the sandbox, once the server answers
        self.exit: int | None = None
        self.output = b""
        self._sandbox, self._switch = sandbox, relay.Switch()
        self._folder = self._run('mktemp -d "${TMPDIR:-/tmp}/preview.XXXXXX"').splitlines()[-1]
        source = Path(relay.__file__).read_text(encoding="utf-8")
        self._run(shlex.join(("python3", "-I", "-S", "-c", source, self._folder, command)))
        self._lock, self._numbers, self._pause = threading.Lock(), itertools.count(1), 0.0
        self._new: list[socket.socket] | None = []  # None: closed
        self._alarm, self._button = socket.socketpair()
        self._alarm.setblocking(False)
        self._button.setblocking(False)

    def connect(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with self._lock:
            if self._new is None:
                ours.close()
            else:
                self._new.append(ours)
        self.wake()
        return theirs

    def wake(self) -> None:
        with suppress(OSError):
            self._button.send(b"\0")

    def turn(self) -> None:
        """Wait a little for something to send, and make one exchange. Raises SandboxError."""
        asked = self._switch.give(self._pause, self._alarm)
        with suppress(BlockingIOError):
            self._alarm.recv(4096)
        with self._lock:
            new, self._new = self._new or [], []
        for end in new:
            self._switch.links[number := next(self._numbers)] = relay.Link(end)
            asked += relay.frame(relay.OPEN, number)
        is_busy = bool(asked)
        # The answer is the sandbox's word, so it can only ever feed connections that were opened here.
        for kind, number, data in relay.frames(self._exchange(asked)):
            if kind == relay.READY:
                self.port = number
            elif kind == relay.EXITED:
                self.exit = number
            elif kind == relay.OUTPUT:
                self.output = (self.output + data)[-relay.KEPT :]
            else:
                self._switch.take(kind, number, data)
                is_busy |= kind != relay.FULL
        longest = _WAITING if self._switch.links or not self.port else _IDLE
        self._pause = 0 if is_busy else min(longest, self._pause * 1.5 + _BUSY)

    def close(self) -> None:
        with self._lock:
            new, self._new = self._new or [], None
        for end in (*new, self._alarm, self._button):
            end.close()
        self._switch.close()

    def _exchange(self, asked: bytes) -> bytes:
        try:
            self._sandbox.write(f"{self._folder}/asked", asked)
            self._run(f"cd {shlex.quote(self._folder)} && echo >bell && read -r line <done")
            return self._sandbox.read(f"{self._folder}/answered", 2 * relay.BATCH)
        except OSError as error:
            raise SandboxError(f"The way into the sandbox is lost: {error.strerror}.") from None

    def _run(self, command: str) -> str:
        outcome = self._sandbox.run(command, _PATIENCE)
        if outcome.exit or outcome.limit:
            why = outcome.output.strip()[-300:] or f"it met the limit on {outcome.limit or 'time'}"
            raise SandboxError(f"The sandbox cannot keep the preview going: {why}")
        return outcome.output
