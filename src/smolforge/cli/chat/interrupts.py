"""Tells Ctrl-C, which stops a turn, from the signals that end the chat."""

import os
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from smolforge.interrupts import Interrupter

_IFLAG, _LFLAG, _KEYS = 0, 3, 6


class Interrupts(Interrupter):
    def __init__(self, *, has_editor: bool) -> None:
        super().__init__()
        self.is_ending = False
        self._has_editor = has_editor
        self._is_editing = False
        self._key: bytes | None = None  # the terminal's interrupt key, while we hold the terminal

    @contextmanager
    def installed(self) -> Iterator[None]:
        with super().installed(), ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, self.handle))
            if self._has_editor:
                stack.enter_context(self._quiet())
            yield

    def arm(self) -> None:
        super().arm()
        self._set_key(self._key)

    def disarm(self) -> None:
        """The key is switched off as well, as it would also reach the git that is saving the work."""
        super().disarm()
        self._set_key(b"\0")

    @contextmanager
    def editing(self) -> Iterator[None]:
        """The editor reads Ctrl-C as a key. As a signal, while it starts or stops, it would leave the editor broken."""
        try:
            self._is_editing = True
            yield
        finally:
            self._is_editing = False

    def handle(self, number: int, frame: FrameType | None) -> None:
        self.is_ending |= number != signal.SIGINT or not self._has_editor
        super().handle(number, frame)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.is_ending or not self._is_editing:
            super()._interrupt(number, frame)

    def _raise(self) -> None:
        if self._has_editor:
            drop_typed()
        super()._raise()

    def _set_key(self, key: bytes | None) -> None:
        if self._key is not None:
            with suppress(termios.error):
                mode = termios.tcgetattr(sys.stdin)
                mode[_KEYS][termios.VINTR] = key
                termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)

    @contextmanager
    def _quiet(self) -> Iterator[None]:
        """What is typed during a turn waits, unseen and unaltered, for the next prompt."""
        before, mode = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
        mode[_IFLAG] &= ~termios.ICRNL
        mode[_LFLAG] = mode[_LFLAG] & ~(termios.ECHO | termios.ICANON) | termios.NOFLSH
        mode[_KEYS][termios.VMIN], mode[_KEYS][termios.VTIME] = 1, 0
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
        self._key = mode[_KEYS][termios.VINTR]
        try:
            yield
        finally:
            self._key = None
            with suppress(termios.error, OSError):
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
                os.write(sys.stdout.fileno(), b"\x1b[?2004l")  # bracketed paste, which the editor leaves on


def drop_typed() -> None:
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
