"""A thread that does one thing over and over, and outlasts a database that is away."""

import logging
import signal
import threading
from collections.abc import Callable

from smolforge.seams import SmolforgeError

log = logging.getLogger("smolforge.worker")


class Ticker:
    def __init__(self, name: str, seconds: float, tick: Callable[[], None]) -> None:
        self.seconds, self._tick = seconds, tick
        self._due, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"smolforge-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._due.set()

    def close(self) -> None:
        self._stopping.set()
        self._due.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        # The git that it starts inherits this, so Ctrl-C at the terminal does not pass for a damaged parcel.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        is_failing = False
        while not self._stopping.is_set():
            self._due.clear()
            try:
                self._tick()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    log.warning("%s Trying again.", error, exc_info=not isinstance(error, SmolforgeError))
                is_failing = True
                self._stopping.wait(1)
            if not self._stopping.is_set():
                self._due.wait(self.seconds)
