"""The real program on a real pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import ExitStack, suppress

import pyte
import pytest
from model_server import ModelServer

PATIENCE = 60
# The terminal becomes the program's own, so that Ctrl-C and hanging up are the kernel's doing.
LAUNCH = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); {}; from smolforge.cli import main; main()"


class Console:
    def __init__(self, root, server, arguments, columns=100, rows=30, prelude="pass"):
        self.requests, self.url, self.raw = server.requests, server.url, b""
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.ByteStream(self.screen)
        self.fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        model = ["--model", "chat:scripted", "--base-url", server.url]
        self.process = subprocess.Popen(
            [sys.executable, "-c", LAUNCH.format(prelude), *model, *arguments],
            cwd=root,
            env={**os.environ, "TERM": "xterm-256color"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)

    @property
    def text(self):
        """All that the user could scroll through."""
        rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
        columns = range(self.screen.columns)
        return "\n".join("".join(row[x].data for x in columns).rstrip() for row in rows).rstrip()

    @property
    def line(self):
        return self.screen.display[self.screen.cursor.y].rstrip()

    def until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline, self.text
            assert self._read() or holds(), self.text

    def see(self, text):
        self.until(lambda: text in self.text)

    def ready(self, after=""):
        """Wait for an empty prompt, with this text somewhere above it."""
        self.until(lambda: self.line == ">" and after in self.text)

    def press(self, keys):
        os.write(self.fd, keys.encode())

    def say(self, text, then):
        self.ready()
        before = self.text.count(then)
        self.press(text + "\r")
        self.until(lambda: self.line == ">" and self.text.count(then) > before)

    def end(self, keys="\x04"):
        self.press(keys)
        self.until(lambda: self.process.poll() is not None)
        while self._read():
            pass
        assert "Traceback" not in self.text
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        if self.fd is not None:
            os.close(self.fd)
        self.fd = None

    def _read(self):
        if not select.select([self.fd], [], [], 0.05)[0]:
            return True
        with suppress(OSError):
            data = os.read(self.fd, 1 << 16)
            self.raw += data
            self._stream.feed(data)
            return bool(data)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        return False


@pytest.fixture
def chat(cart):
    with ExitStack() as stack:

        def start(steps, *arguments, **options):
            console = Console(cart, stack.enter_context(ModelServer(steps)), arguments, **options)
            stack.callback(console.close)
            return console

        yield start
