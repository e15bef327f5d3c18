"""One running preview: a sandbox, the server in it, and the door to it."""

import threading
import time
from contextlib import ExitStack, closing

from smolforge import runs, sidelines
from smolforge.previews.door import Door
from smolforge.previews.tunnel import Tunnel
from smolforge.seams import SmolforgeError, UsageError


class Live:
    """A thread of its own opens and closes all of it. If this process is killed, the sandbox ends by itself."""

    def __init__(self, run: str, tree: str, command: str, *, patience: float, idle: float) -> None:
        self.run, self.tree, self.command = run, tree, command
        self._patience, self._idle = patience, idle
        self._tunnel: Tunnel | None = None
        self._door: Door | None = None
        self._notices = self._ending = ""
        self._is_settled, self._is_stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._live, name="preview", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return not self._is_stopped.is_set()

    @property
    def has_answered(self) -> bool:
        return self._door is not None

    @property
    def door(self) -> Door | None:
        return self._door if self.is_alive else None

    @property
    def output(self) -> str:
        printed = self._tunnel.output.decode(errors="replace") if self._tunnel else ""
        return self._notices + printed + (f"[{self._ending}]\n" if self._ending else "")

    def wait(self) -> Door:
        """The door, once the server answers."""
        self._is_settled.wait()
        if (door := self.door) is None:
            self._thread.join()
            raise UsageError(f"The preview did not start with `{self.command}`:\n{self.output[-4000:].strip()}")
        return door

    def stop(self) -> None:
        self._is_stopped.set()
        if self._tunnel:
            self._tunnel.wake()
        self._thread.join(5)  # one that is still installing ends when that is over, or with this process

    def _live(self) -> None:
        try:
            with ExitStack() as stack:
                opened = stack.enter_context(runs.opened(self.run, runs.ignore, hold=False))
                # What the page gets it can carry off, so it gets nothing that was hidden from the model.
                sandbox, self._notices = stack.enter_context(sidelines.sandbox(opened, self.tree, narrowed=True))
                self._tunnel = stack.enter_context(closing(Tunnel(sandbox, self.command)))
                self._ending = self._serve(self._tunnel, stack)
                self._is_stopped.set()
        except SmolforgeError as error:
            self._ending = str(error)
        except OSError as error:
            self._ending = f"It failed: {error}."
        finally:
            self._is_stopped.set()
            self._is_settled.set()

    def _serve(self, tunnel: Tunnel, stack: ExitStack) -> str:
        """Says why it ended."""
        deadline = time.monotonic() + self._patience
        while self.is_alive:
            tunnel.turn()
            if tunnel.exit is not None:
                return f"It exited with {tunnel.exit}. A preview needs a web server that stays in the foreground."
            if self._door is None and tunnel.port:
                self._door = stack.enter_context(closing(Door(tunnel)))
                self._is_settled.set()
            elif self._door is None and time.monotonic() > deadline:
                return f"Nothing answered HTTP within {self._patience:g} seconds. Have it listen on $PORT."
            elif self._door and time.monotonic() > self._door.used + self._idle:
                return f"It was stopped after {self._idle:g} seconds without a visit."
        return "It was stopped."
