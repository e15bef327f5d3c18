"""Turns a signal into a KeyboardInterrupt at a moment when that does no harm."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

DELAY, MAX_DELAYS = 0.02, 250  # seconds, and how often, that an interrupt waits for a better moment


class Interrupter:
    """With `handle` as its handler, a signal raises once, and then none does until `arm`: stopping is not cut short."""

    def __init__(self) -> None:
        self._is_armed = False
        self._delays = 0

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, self._interrupt))
            stack.callback(self.disarm)
            stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = self._swallowed
            yield

    def arm(self) -> None:
        self._is_armed = True

    def disarm(self) -> None:
        self._is_armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)

    def handle(self, number: int, frame: FrameType | None) -> None:
        self._delays = 0
        self._interrupt(number, frame)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self._is_armed:
            return
        if _is_importing(frame) and self._delays < MAX_DELAYS:
            self._delays += 1
            signal.setitimer(signal.ITIMER_REAL, DELAY)
            return
        self.disarm()
        self._raise()

    def _raise(self) -> None:
        raise KeyboardInterrupt

    def _swallowed(self, lost: "sys.UnraisableHookArgs") -> None:
        """An interrupt that fell into a finaliser is raised again."""
        if issubclass(lost.exc_type, KeyboardInterrupt):
            self.arm()
            signal.setitimer(signal.ITIMER_REAL, DELAY)
        else:
            sys.__unraisablehook__(lost)


def _is_importing(frame: FrameType | None) -> bool:
    """An import that is cut short can break its package for good."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
