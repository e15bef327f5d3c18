"""Runs in the sandbox, on any Python 3: starts a web server, and carries its connections in batches of frames.

`relay.py FOLDER COMMAND` prints nothing and returns at once. In FOLDER, a line written to `bell` makes it take the
batch in `asked`, put its own in `answered`, and write a line to `done`. The host uses the same `Switch` for its end.
"""

from __future__ import annotations

import contextlib
import glob
import os
import select
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

OPEN, DATA, CLOSE, FULL, READY, OUTPUT, EXITED = range(7)
BATCH = 2 << 20  # bytes of data in one batch, roughly
KEPT = 16_000  # bytes of the server's latest output

_HEAD = struct.Struct(">BII")  # the kind; a connection, port or exit status; the length of the data
_READ = 1 << 18
_BEHIND = 1 << 20  # unsent bytes at which the other end is asked to stop reading that connection
_OVERRUN = 16 << 20  # and at which it has not listened


def frame(kind: int, number: int, data: bytes = b"") -> bytes:
    return _HEAD.pack(kind, number, len(data)) + data


def frames(batch: bytes) -> Iterator[tuple[int, int, bytes]]:
    at = 0
    while at + _HEAD.size <= len(batch):
        kind, number, length = _HEAD.unpack_from(batch, at)
        at += _HEAD.size + length
        yield kind, number, batch[at - length : at]


class Link:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.end, self.unsent = end, bytearray()
        self.is_closing = self.is_held = False


class Switch:
    """Sockets on one side, and frames on the other."""

    def __init__(self) -> None:
        self.links: dict[int, Link] = {}

    def take(self, kind: int, number: int, data: bytes) -> None:
        if (link := self.links.get(number)) is None:
            return
        link.unsent += data
        link.is_closing |= kind == CLOSE
        link.is_held |= kind == FULL
        if len(link.unsent) > _OVERRUN:
            self.links.pop(number).end.close()

    def give(self, seconds: float, alarm: socket.socket | None = None) -> bytes:
        """Pass on what was taken, and collect what has come, waiting this long for the first of it."""
        poll, batch = select.poll(), bytearray()
        for number, link in list(self.links.items()):
            self._flush(link)
            if link.is_closing and not link.unsent:
                self.links.pop(number).end.close()
            elif not link.is_held:
                poll.register(link.end, select.POLLIN | select.POLLOUT * bool(link.unsent))
        if alarm:
            poll.register(alarm, select.POLLIN)
        ready = {descriptor for descriptor, _ in poll.poll(seconds * 1000)}
        for number, link in list(self.links.items()):
            if link.end.fileno() in ready and len(batch) < BATCH:
                batch += self._collect(number)
            if len(link.unsent) > _BEHIND:
                batch += frame(FULL, number)
            link.is_held = False
        return bytes(batch)

    def close(self) -> None:
        while self.links:
            self.links.popitem()[1].end.close()

    def _flush(self, link: Link) -> None:
        try:
            while link.unsent:
                del link.unsent[: link.end.send(link.unsent)]
        except BlockingIOError:
            pass
        except OSError:  # what it said before it left is still to be read
            link.unsent.clear()

    def _collect(self, number: int) -> bytes:
        link = self.links[number] = self.links.pop(number)  # to the back of the line
        try:
            data = link.end.recv(_READ)
        except BlockingIOError:
            return b""
        except OSError:
            data = b""
        if data:
            return frame(DATA, number, data)
        self.links.pop(number).end.close()
        return frame(CLOSE, number)


class Relay:
    def __init__(self, command: str) -> None:
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            self.offered: int = spare.getsockname()[1]
        self.server = subprocess.Popen(
            [os.environ.get("SHELL", "/bin/sh"), "-c", command],
            env={**os.environ, "PORT": str(self.offered), "BROWSER": "none", "PYTHONUNBUFFERED": "1", "NO_COLOR": "1"},
            stdin=subprocess.PIPE,  # some servers leave when their input ends
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.switch, self.lock = Switch(), threading.Lock()
        self.output, self.port = b"", 0
        self.reader = threading.Thread(target=self.read_output, daemon=True)
        self.reader.start()
        threading.Thread(target=self.find_port, daemon=True).start()

    def answer(self, asked: bytes) -> bytes:
        answer = b""
        for kind, number, data in frames(asked):
            if kind == OPEN:
                try:
                    self.switch.links[number] = Link(dial(self.port))
                except OSError:
                    answer += frame(CLOSE, number)
            self.switch.take(kind, number, data)
        answer += self.switch.give(0.01 if self.switch.links else 0)
        if (status := self.server.poll()) is not None:
            self.reader.join(0.2)
            answer += frame(EXITED, status if status >= 0 else 128 - status)
        with self.lock:
            output, self.output = self.output, b""
        return answer + frame(OUTPUT, 0, output) + frame(READY, self.port)

    def read_output(self) -> None:
        assert self.server.stdout
        while data := os.read(self.server.stdout.fileno(), _READ):
            with self.lock:
                self.output = (self.output + data)[-KEPT:]

    def find_port(self) -> None:
        """A server that ignores $PORT is found among the sockets of this command's own processes."""
        while not self.port:
            time.sleep(0.03)
            self.port = next((port for port in (self.offered, *own_ports()) if speaks_http(port)), 0)


def dial(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port), 3)
    except OSError:
        return socket.create_connection(("::1", port), 3)


def speaks_http(port: int) -> bool:
    try:
        with dial(port) as end:
            end.settimeout(20)
            end.sendall(b"GET /favicon.ico HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            first = end.recv(_READ)
            end.settimeout(0.2)
            with contextlib.suppress(OSError):
                end.recv(_READ)  # leaving early would make the server print a complaint
            return first.startswith(b"HTTP/1.")
    except OSError:
        return False


def own_ports() -> list[int]:
    """Those that a process of this session listens on. Without a network of its own, a sandbox sees the host's too."""
    held, ports = set(), set()
    for process in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"{process}/fd") if os.getsid(int(process[6:])) == os.getsid(0) else ():
                with contextlib.suppress(OSError):
                    held.add(os.readlink(f"{process}/fd/{descriptor}"))
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            for row in map(str.split, rows):
                if row[3] == "0A" and f"socket:[{row[9]}]" in held:
                    ports.add(int(row[1].rpartition(":")[2], 16))
    return sorted(ports)


def main(folder: str, command: str) -> None:
    for name in ("bell", "done"):
        os.mkfifo(f"{folder}/{name}")
    bell, done = (os.open(f"{folder}/{name}", os.O_RDWR) for name in ("bell", "done"))
    if os.fork():
        return
    relay = Relay(command)
    while os.read(bell, 1):
        with open(f"{folder}/asked", "rb") as asked, open(f"{folder}/answered", "wb") as answered:
            answered.write(relay.answer(asked.read()))
        os.write(done, b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
