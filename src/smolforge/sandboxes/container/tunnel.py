"""Carries many connections over one stream, from a container's loopback to the proxy. It runs at both ends.

A descriptor or a socket file cannot be handed to an engine that runs in a virtual machine, but a stream can.
"""

import os
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Queue

_HEAD = struct.Struct("!QI")  # the connection's number, and the length of its data; none opens it, and then ends it
_CHUNK = 1 << 16
_MOST_CONNECTIONS = 200
_BACKLOG = 64  # chunks for one connection at the host's end, where the other end is not trusted


class Tunnel:
    def __init__(self, incoming: int, outgoing: int, backlog: int = _BACKLOG) -> None:
        self._incoming, self._outgoing, self._backlog = incoming, outgoing, backlog
        self._open: dict[int, Queue[bytes]] = {}
        self._lock = threading.Lock()
        self._is_over = False

    def accept(self, listener: socket.socket) -> None:
        """The container's end."""
        for number in range(1, 1 << 63):
            connection = listener.accept()[0]
            self._send(number, b"")
            self._carry(number, connection)

    def receive(self, connect: Callable[[], socket.socket] | None = None) -> None:
        """Deliver what arrives until the stream ends. With `connect`, the other end may open connections."""
        latest = 0
        with suppress(OSError, struct.error), open(self._incoming, "rb", closefd=False) as stream:
            while (head := _HEAD.unpack(stream.read(_HEAD.size)))[1] <= _CHUNK:
                number, data = head[0], stream.read(head[1])
                if connect and number > latest:
                    latest = number
                    if len(self._open) < _MOST_CONNECTIONS:
                        self._carry(number, connect())
                    else:
                        self._send(number, b"")
                elif queue := self._open.get(number):
                    self._deliver(number, queue, data)
        with self._lock:
            self._is_over = True
        for number, queue in list(self._open.items()):
            self._deliver(number, queue, b"")

    def _deliver(self, number: int, queue: "Queue[bytes]", data: bytes) -> None:
        if not data:
            del self._open[number]
        queue.put(data)

    def _carry(self, number: int, connection: socket.socket) -> None:
        queue = self._open[number] = Queue(self._backlog)

        def outwards() -> None:
            with suppress(OSError):
                while data := connection.recv(_CHUNK):
                    self._send(number, data)
            with suppress(OSError):
                self._send(number, b"")

        def inwards() -> None:
            with connection:
                while data := queue.get():
                    with suppress(OSError):  # the queue must still be emptied
                        connection.sendall(data)
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                sender.join()

        (sender := threading.Thread(target=outwards, daemon=True)).start()
        threading.Thread(target=inwards, daemon=True).start()

    def _send(self, number: int, data: bytes) -> None:
        rest = memoryview(_HEAD.pack(number, len(data)) + data)
        with self._lock:
            while rest:
                if self._is_over:  # the descriptor may be another's by now
                    raise BrokenPipeError
                rest = rest[os.write(self._outgoing, rest) :]


def _serve() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    os.write(1, b"%05d" % listener.getsockname()[1])
    # No bound here, so that a client that reads slowly holds up no other. The container's memory limit is one.
    tunnel = Tunnel(0, 1, backlog=0)
    threading.Thread(target=tunnel.accept, args=(listener,), daemon=True).start()
    tunnel.receive()
    os._exit(0)


if __name__ == "__main__":
    _serve()
