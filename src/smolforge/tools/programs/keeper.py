"""Runs in the sandbox, on any Python 3: keeps a program on a terminal of its own between the model's calls.

`start COMMAND ROWS COLUMNS` prints the keeper's address. `talk ADDRESS SECONDS HEX` types the bytes, waits for output,
and prints the exit status (- while it runs), the number of bytes dropped, and the output in hex.
`stop ADDRESS` ends it.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import pty
import select
import signal
import socket
import struct
import sys
import tempfile
import termios
import time

KEPT = 1 << 16  # bytes of unread output
QUIET = 0.25  # seconds without output after which a program is taken to have had its say


class Keeper:
    def __init__(self, command: str, rows: int, columns: int) -> None:
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
            for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            shell = os.environ.get("SHELL", "/bin/sh")
            os.execve(shell, [shell, "-c", command], {**os.environ, "TERM": "linux"})
        os.set_blocking(self.terminal, False)
        self.unread, self.unsent, self.dropped = b"", b"", 0
        self.status, self.is_open = "-", True

    def serve(self, listener: socket.socket) -> None:
        while True:
            self.pump(1, listener)
            if select.select([listener], [], [], 0)[0]:
                with contextlib.suppress(OSError), listener.accept()[0] as client, client.makefile("r") as request:
                    verb, *arguments = request.readline().rstrip("\n").split(" ")
                    if verb == "stop":
                        self.stop()
                        return
                    client.sendall(self.talk(float(arguments[0]), bytes.fromhex(arguments[1])).encode())

    def talk(self, seconds: float, keys: bytes) -> str:
        self.unsent += keys
        deadline, heard = time.monotonic() + seconds, time.monotonic() if self.unread else None
        while (now := time.monotonic()) < deadline and not (heard and now - heard > QUIET):
            if self.pump(0.02):
                heard = time.monotonic()
            elif self.status != "-" and not self.pump(0):
                break
        answer = f"{self.status} {self.dropped} {self.unread.hex()}"
        self.unread, self.dropped = b"", 0
        return answer

    def pump(self, seconds: float, *others: socket.socket) -> bool:
        """Move input and output along, and say whether there was output."""
        terminal, data = [self.terminal] * self.is_open, b""
        watched = terminal + [other.fileno() for other in others]
        ready, writable, _ = select.select(watched, terminal * bool(self.unsent), [], seconds)
        try:
            if self.terminal in ready:
                data = os.read(self.terminal, KEPT)
                self.is_open = bool(data)
            if writable:
                self.unsent = self.unsent[os.write(self.terminal, self.unsent[:1024]) :]
        except BlockingIOError:
            pass
        except OSError:
            self.is_open = False
        self.dropped += max(0, len(self.unread) + len(data) - KEPT)
        self.unread = (self.unread + data)[-KEPT:]
        if self.status == "-" and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.status = str(os.WEXITSTATUS(ended[1]) if os.WIFEXITED(ended[1]) else 128 + os.WTERMSIG(ended[1]))
        return bool(data)

    def stop(self) -> None:
        groups = {self.pid}
        with contextlib.suppress(OSError):
            groups.add(os.tcgetpgrp(self.terminal))  # an interactive shell gives each job a group of its own
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
            for group in groups - {0}:
                with contextlib.suppress(OSError):
                    os.killpg(group, number)
            deadline = time.monotonic() + 1
            while self.status == "-" and time.monotonic() < deadline:
                self.pump(0.02)


def start(command: str, rows: str, columns: str) -> None:
    address = os.path.join(tempfile.mkdtemp(), "s")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()
    if os.fork():
        print(address)
        return
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    try:
        Keeper(command, int(rows), int(columns)).serve(listener)
    finally:
        os.unlink(address)
        os.rmdir(os.path.dirname(address))


def ask(verb: str, address: str, *arguments: str) -> None:
    with socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect(address)
        keeper.sendall(" ".join((verb, *arguments)).encode() + b"\n")
        print(keeper.makefile("r").read())


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start(*sys.argv[2:])
    else:
        ask(*sys.argv[1:])
