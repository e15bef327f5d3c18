"""Starting the guest, and the socket over which it is asked things."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from smolforge.sandboxes.guest import main, wire
from smolforge.seams import SandboxError

GUEST = Path(main.__file__).parent  # importing it here caches the bytecode, which the guest cannot write
PATIENCE = 60.0  # seconds, for what should take milliseconds
_SENT_WHOLE = 2048  # bytes, which a socket takes all at once or not at all
_BOOT = "import os, sys; sys.path.append(sys.argv[1]); from guest.main import Guest; Guest().serve(); os._exit(0)"


def interpreter() -> Path:
    """The Python behind smolforge's own virtual environment."""
    return Path(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))


def loader_variables() -> dict[str, str]:
    """What that Python may need in order to start."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


def guest_command(python: Path, guest: Path, boot: str = _BOOT) -> list[str]:
    return [str(python), "-I", "-S", "-B", "-X", "utf8", "-c", boot, str(guest.parent)]


class GuestDiedError(SandboxError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The sandbox stopped unexpectedly: {reason}. Run `smolforge doctor` to check it.")
        self.reason = reason


class Channel:
    """The guest ends everything when its socket closes, which the kernel sees to however smolforge dies."""

    port = 0  # where commands reach what `listen` returns, if that is not itself on their loopback

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        fds: Sequence[int] = (),
        *,
        replies_on_stdout: bool = False,
    ) -> None:
        self._socket, theirs = socket.socketpair()
        self._inbox = bytearray()
        self._ticket = 0
        self._lock = threading.Lock()
        self._closed = False
        try:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno() if replies_on_stdout else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env=env,
                pass_fds=fds,
                start_new_session=True,  # Ctrl-C is for smolforge to handle
            )
        except OSError as error:
            self._socket.close()
            raise GuestDiedError(f"{command[0]}: {error.strerror}") from error
        finally:
            theirs.close()
        self.pid = self._process.pid
        self.guest_pid = self.pid  # a launcher that forks says which process to kill as a last resort

    def ask(self, verb: str, *arguments: wire.Field, patience: float = PATIENCE) -> list[bytes]:
        """The guest's results, or its OSError."""
        with self._lock:
            try:
                self._send(verb, *arguments)
                error, *results = self._answer(time.monotonic() + patience)
            except BaseException:
                with suppress(SandboxError):
                    self._send("cancel")
                raise
        if int(error):
            raise OSError(int(error), results[0].decode(errors="replace"))
        return results

    def listen(self) -> socket.socket:
        """A listening socket on the sandbox's own loopback."""
        self._send("listen")
        try:
            _, fds, _, _ = socket.recv_fds(self._socket, 1, 1)
        except OSError:
            fds = []
        if not fds:
            raise self._died("it could not open a port for the proxy")
        os.set_inheritable(fds[0], False)
        return socket.socket(fileno=fds[0])

    def close(self) -> str:
        """Wait until every process is gone. Returns what the launcher and the guest complained of."""
        if self._closed:
            return ""
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        try:
            complaint = self._process.communicate(timeout=10)[1]
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.kill(self.guest_pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
            complaint = b""
        self._socket.close()
        return complaint.decode(errors="replace").strip()[-1000:]

    def _send(self, verb: str, *arguments: wire.Field) -> None:
        if self._closed:
            raise SandboxError("The sandbox is closed. Open a new one.")
        self._ticket += 1
        message = wire.pack(self._ticket, verb, *arguments)
        try:
            self._socket.settimeout(PATIENCE)
            self._socket.sendall(message)
        except OSError as error:
            raise self._died("it takes no requests") from error
        except BaseException:
            if len(message) > _SENT_WHOLE:
                self.close()  # half a message cannot be taken back
            raise

    def _answer(self, deadline: float) -> list[bytes]:
        while True:
            while message := wire.take(self._inbox):
                if int(message[0]) == self._ticket:  # others answer requests that were interrupted
                    return message[1:]
            try:
                self._socket.settimeout(min(max(deadline - time.monotonic(), 0.001), 1e8))
                data = self._socket.recv(1 << 16)
            except TimeoutError:
                raise self._died("it does not answer") from None
            except OSError:
                data = b""
            if not data:
                raise self._died("it was closed" if self._closed else "it was killed")
            self._inbox += data

    def _died(self, otherwise: str) -> GuestDiedError:
        return GuestDiedError(self.close().rstrip(".") or otherwise)
