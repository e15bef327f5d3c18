"""The channel to a guest in a container, over the standard streams of the engine's client."""

import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from smolforge.sandboxes.channel import GUEST, PATIENCE, Channel
from smolforge.sandboxes.container.engine import Engine, RefusedError
from smolforge.sandboxes.container.tunnel import Tunnel

PYTHON = ("python3", "-I", "-S", "-B", "-X", "utf8", "-c")


class Pipes(Channel):
    """However smolforge dies, the guest's input ends, so PID 1 exits and the engine removes the container."""

    def __init__(self, engine: Engine, options: Sequence[str], image: str) -> None:
        self.name = f"smolforge-{os.urandom(8).hex()}"
        self._engine = engine
        self._tunnel = ExitStack()
        # Podman would take the bytes of Ctrl-P Ctrl-Q in a file for the wish to detach.
        self._attached = ["--interactive", *["--detach-keys="] * engine.is_podman]
        command = [engine.program, "run", "--rm", *self._attached, f"--name={self.name}", *options]
        command += [f"--entrypoint={PYTHON[0]}", image, *PYTHON[1:], _source("boot.py")]
        super().__init__(command, os.environ, replies_on_stdout=True)

    def greet(self) -> list[str]:
        """Start the guest. Returns its shell, and the kernel's caps on memory and tasks as it finds them."""
        try:
            with suppress(OSError):  # the answer says why
                self._socket.settimeout(PATIENCE)
                self._socket.sendall(_guest())
            return [field.decode() for field in self._answer(time.monotonic() + 3 * PATIENCE)]
        except BaseException:
            self.close()
            raise

    def listen(self) -> socket.socket:
        """A private socket here, to which the tunnel brings the connections to `self.port` in the container."""
        ours, theirs = socket.socketpair()
        self._tunnel.enter_context(ours)
        command = [self._engine.program, "exec", *self._attached, self.name, *PYTHON, _source("tunnel.py")]
        with theirs:
            fd = theirs.fileno()
            far = subprocess.Popen(command, stdin=fd, stdout=fd, stderr=subprocess.DEVNULL, start_new_session=True)
        self._tunnel.callback(far.wait)
        self._tunnel.callback(far.kill)
        try:
            ours.settimeout(PATIENCE)
            self.port = int(ours.recv(5))
            ours.settimeout(None)
        except (OSError, ValueError):
            raise self._died("it could not open a port for the proxy") from None
        # A short path, as a socket's must be, in a folder that no other user can enter.
        path = f"{self._tunnel.enter_context(tempfile.TemporaryDirectory(prefix='smolforge-', dir='/tmp'))}/proxy"
        listener = socket.create_server(path, family=socket.AF_UNIX, backlog=512)

        def connect() -> socket.socket:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect_ex(path)  # if that fails, so does the first read
            return connection

        def stop() -> None:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            near.join(10)

        near = threading.Thread(target=Tunnel(ours.fileno(), ours.fileno()).receive, args=(connect,), daemon=True)
        near.start()
        self._tunnel.callback(stop)
        return listener

    def close(self) -> str:
        was_open = not self._closed
        self._tunnel.close()
        complaint = super().close()
        if was_open and self._process.returncode:  # the client may have ended before the container
            with suppress(RefusedError):
                self._engine.ask("rm", "--force", "--volumes", self.name)
        return complaint


@cache
def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


@cache
def _guest() -> bytes:
    modules = (f"guest.{path.stem}".removesuffix(".__init__") + f"\n{path.read_text()}" for path in GUEST.glob("*.py"))
    data = "\0".join(modules).encode()
    return b"%010d%b" % (len(data), data)
