"""Tells Ctrl-C, which stops a turn, from the signals that end the chat."""

import os
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

DELAY, MAX_DELAYS = 0.02, 250  # seconds, and how often, that an interrupt waits for a better moment

_IFLAG, _LFLAG, _KEYS = 0, 3, 6


class Interrupts:
    """Each raises KeyboardInterrupt, and then none does until `arm`, so that stopping is never cut short."""

    def __init__(self, *, has_editor: bool) -> None:
        self.is_ending = False
        self._is_armed = False
        self._has_editor = has_editor
        self._is_editing = False
        self._delays = 0
        self._key: bytes | None = None  # the terminal's interrupt key, while we hold the terminal

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, self._interrupt))
            stack.callback(self.disarm)
            stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = self._swallowed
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
        signal.setitimer(signal.ITIMER_REAL, 0)
        self._set_key(b"\0")

    @contextmanager
    def editing(self) -> Iterator[None]:
        """The editor reads Ctrl-C as a key. As a signal, while it starts or stops, it would leave the editor broken."""
        try:
            self._is_editing = True
            yield
        finally:
            self._is_editing = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.is_ending |= number != signal.SIGINT or not self._has_editor
        self._delays = 0
        self._interrupt(number, frame)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self._is_armed or (self._is_editing and not self.is_ending):
            return
        if _is_importing(frame) and self._delays < MAX_DELAYS:
            self._delays += 1
            signal.setitimer(signal.ITIMER_REAL, DELAY)
            return
        self.disarm()
        if self._has_editor:
            drop_typed()
        raise KeyboardInterrupt

    def _swallowed(self, lost: "sys.UnraisableHookArgs") -> None:
        """An interrupt that fell into a finaliser is raised again."""
        if issubclass(lost.exc_type, KeyboardInterrupt):
            self.arm()
            signal.setitimer(signal.ITIMER_REAL, DELAY)
        else:
            sys.__unraisablehook__(lost)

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


def _is_importing(frame: FrameType | None) -> bool:
    """An import that is cut short can break its package for good."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def drop_typed() -> None:
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
