"""For processes that speak on standard input and output: streams of their own, and ways to end."""

import os
import signal
import threading
import time


def take_streams() -> tuple[int, int]:
    """Move standard input and output aside, so that nothing a library or a tool prints or reads gets among messages."""
    incoming, outgoing = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def interrupt_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def die_after(seconds: float) -> None:
    """Kill the group that this process leads, unless it has ended by then."""
    time.sleep(seconds)
    os.killpg(os.getpid(), signal.SIGKILL)
