"""Keeping a machine alive while it is in use, and no longer."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from smolforge.sandboxes.hosted import service
from smolforge.seams import SandboxError

LONGEST_IDLE = 1800.0  # seconds; a conversation that is left open must not be billed all night


class Lease:
    def __init__(self, machine: service.Machine) -> None:
        self._machine = machine
        self._ended = threading.Event()
        self._ending = threading.Lock()
        self._users = 0
        self._used = time.time()  # not the monotonic clock, which stops while a laptop sleeps
        atexit.register(self.end)
        threading.Thread(target=self._renew, daemon=True).start()

    @property
    def idle(self) -> float:
        return 0.0 if self._users else time.time() - self._used

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._used = time.time()
            self._users -= 1

    def end(self) -> None:
        with self._ending:
            if not self._ended.is_set():
                self._ended.set()
                with suppress(SandboxError):  # its time to live then ends it
                    self._machine.kill()
                atexit.unregister(self.end)

    def _renew(self) -> None:
        while not self._ended.wait(service.TIME_TO_LIVE / 5):
            if self.idle > LONGEST_IDLE:
                self.end()
                return
            with suppress(SandboxError):  # there are more tries before it lapses
                self._machine.renew()
