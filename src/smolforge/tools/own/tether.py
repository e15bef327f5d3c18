"""Runs a program until its input is hung up, so that it ends with smolforge, even after `kill -9`.

This is a script that leads a process group of its own, and imports nothing of smolforge's.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

GRACE = 0.75  # seconds: once to end by itself, and once more after SIGTERM


def main(command: list[str]) -> None:
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot start {command[0]}: {error.strerror}.")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    while child.poll() is None and not hangup.poll(50):
        pass
    if child.returncode is not None:
        with suppress(OSError):
            os.write(2, f"\n[exit {child.returncode}]\n".encode())
    for signum in (signal.SIGTERM, signal.SIGKILL):
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE)
        os.killpg(0, signum)


if __name__ == "__main__":
    main(sys.argv[1:])
