"""Tells Ctrl-C, which stops a turn, from the signals that end the chat."""

import os
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_IFLAG, _LFLAG, _KEYS = 0, 3, 6


class Interrupts:
    """Each raises KeyboardInterrupt, and then none does until `arm`, so that stopping is never cut short."""

    def __init__(self, *, has_editor: bool) -> None:
        self.is_ending = False
        self._is_armed = False
        self._has_editor = has_editor
        self._key: bytes | None = None  # the terminal's interrupt key, while we hold the terminal

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, self._handle))
            if self._has_editor:
                stack.enter_context(self._quiet())
            yield

    def arm(self) -> None:
        self._is_armed = True
        self._set_key(self._key)

    def disarm(self) -> None:
        """The key is switched off as well, as it would also reach the git that is saving the work."""
        self._is_armed = False
        self._set_key(b"\0")

    def _handle(self, number: int, frame: object) -> None:
        self.is_ending |= number != signal.SIGINT or not self._has_editor
        if self._is_armed:
            self.disarm()
            if self._has_editor:
                drop_typed()
            raise KeyboardInterrupt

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
