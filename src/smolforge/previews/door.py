"""A preview's own origin on the host's loopback."""

import re
import secrets
import socket
import threading
import time
from contextlib import suppress

from smolforge.previews import headers
from smolforge.previews.headers import Head
from smolforge.previews.tunnel import Tunnel

MAX_CONNECTIONS = 128
MAX_HEAD = 1 << 16  # bytes

_HEAD_SECONDS = 10.0
_CHUNK = 1 << 18
_BLANK_LINE = re.compile(rb"\n\r?\n")


class Door:
    """Browsers send cookies to every port of a host, so the door has a host name of its own, which is also its key."""

    def __init__(self, tunnel: Tunnel) -> None:
        self._tunnel = tunnel
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=MAX_CONNECTIONS)
        self._listener.settimeout(0.5)
        self._visitors: set[socket.socket] = set()
        self._is_closed = False
        self.port: int = self._listener.getsockname()[1]
        self.host = f"{secrets.token_hex(16)}.localhost:{self.port}"
        self.used = time.monotonic()
        threading.Thread(target=self._accept, name="preview door", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        for end in (self._listener, *self._visitors.copy()):
            _hang_up(end)
        self._listener.close()

    def _accept(self) -> None:
        while not self._is_closed:
            try:
                visitor, _ = self._listener.accept()
            except OSError:
                time.sleep(0.01)
                continue
            if len(self._visitors) >= MAX_CONNECTIONS:
                visitor.close()
            else:
                self._visitors.add(visitor)
                threading.Thread(target=self._serve, args=(visitor,), name="preview visit", daemon=True).start()

    def _serve(self, visitor: socket.socket) -> None:
        with suppress(OSError), visitor:
            visitor.settimeout(_HEAD_SECONDS)
            visitor.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request, rest = _head(visitor, b"")
            if request is None:
                visitor.sendall(headers.refusal(400, "Bad Request", "That is not an HTTP request.\n"))
            elif not headers.is_for(request, self.host):
                visitor.sendall(headers.refusal(403, "Forbidden", "Open the preview from its run's review.\n"))
            elif request.values("service-worker"):  # it could answer with pages of its own, which have no policy
                visitor.sendall(headers.refusal(403, "Forbidden", "A preview cannot have a service worker.\n"))
            else:
                visitor.settimeout(None)
                with self._tunnel.connect() as server:
                    self._pass_on(visitor, server, headers.inward(request, self.host).encode() + rest)
        self._visitors.discard(visitor)

    def _pass_on(self, visitor: socket.socket, server: socket.socket, sent: bytes) -> None:
        upload = threading.Thread(target=self._upload, args=(visitor, server, sent), name="preview upload", daemon=True)
        upload.start()
        try:
            response, rest = _head(server, b"")
            while response and headers.status(response) in (100, 102, 103):
                response, rest = _head(server, rest)
            if response is None or headers.status(response) is None:
                text = "The project's server gave no HTTP answer. Its output is in the review.\n"
                visitor.sendall(headers.refusal(502, "Bad Gateway", text))
                return
            visitor.sendall(headers.outward(response, self.host, self._tunnel.port).encode() + rest)
            while data := server.recv(_CHUNK):
                visitor.sendall(data)
        finally:
            _hang_up(visitor)
            _hang_up(server)
            upload.join()

    def _upload(self, visitor: socket.socket, server: socket.socket, data: bytes) -> None:
        # If the server will hear no more, its answer is still wanted. If the visitor leaves, it is not.
        while data:
            self.used = time.monotonic()
            with suppress(OSError):
                server.sendall(data)
            try:
                data = visitor.recv(_CHUNK)
            except OSError:
                break
        _hang_up(server)


def _head(end: socket.socket, data: bytes) -> tuple[Head | None, bytes]:
    """The head of a message, and what was read beyond it."""
    while not (found := _BLANK_LINE.search(data, 0, MAX_HEAD)):
        try:
            more = len(data) < MAX_HEAD and end.recv(_CHUNK)
        except ConnectionError:
            more = b""
        if not more:
            return None, b""
        data += more
    return Head.parse(data[: found.end()]), data[found.end() :]


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
