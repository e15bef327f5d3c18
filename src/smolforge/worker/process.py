"""A job's process, as its worker sees it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue

from smolforge.worker.wire import Charge, frame, frames

GRACE_SECONDS = 20.0  # for a cancelled run to record its end
_PRIVATE = ("SMOLFORGE_DATABASE_URL", "SMOLFORGE_TOKEN", "SMOLFORGE_WEBHOOK_SECRET", "PGPASSWORD")


class Process:
    """It ends itself when its input closes, so it never outlives the worker."""

    def __init__(self, charge: Charge, parcels: Sequence[bytes]) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # a cancel waits until it has started
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "smolforge.worker.job"],  # -P: the current folder may be the user's project
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if name not in _PRIVATE},
            start_new_session=True,  # Ctrl-C is the worker's to handle
        )
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._interrupted: float | None = None
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._outgoing.put(frame(charge))
        self.send(parcels)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def send(self, bodies: Sequence[bytes]) -> None:
        for body in bodies:
            self._outgoing.put(frame(body))

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout
        return frames(self._process.stdout)

    def cancel(self) -> None:
        """Interrupts it the first time, and kills it if it is still there much later."""
        if self._interrupted is None:
            self._interrupted = time.monotonic()
            self._process.send_signal(signal.SIGINT)
        elif time.monotonic() - self._interrupted > GRACE_SECONDS:
            self.kill()

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self, patience: float) -> str:
        """Says how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self.kill()
        code = self._process.wait()
        self._outgoing.put(None)
        self._writer.join()
        assert self._process.stdout
        self._process.stdout.close()
        return f"its process got signal {-code}" if code < 0 else "its process crashed"

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as stream:
            while (data := self._outgoing.get()) is not None:
                stream.write(data)
                stream.flush()
