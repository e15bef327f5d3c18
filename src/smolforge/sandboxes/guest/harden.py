"""What the guest does to its own process before the first command, which inherits the limits."""

import os
import resource
import sys

from .signals import signal

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def protect() -> bool:
    """Put the guest out of reach of signals, ptrace and /proc, and have it adopt orphans. False if it cannot."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 gets only the signals that it has a handler for
    if sys.platform != "linux":
        return False
    try:
        from ctypes import CDLL, c_ulong
    except ImportError:
        return False
    prctl = CDLL(None).prctl
    settings = ((_PR_SET_DUMPABLE, 0), (_PR_SET_CHILD_SUBREAPER, 1))
    return not any(prctl(option, *map(c_ulong, (value, 0, 0, 0))) for option, value in settings)


def set_limits(file_size: int, tasks: int) -> None:
    """Memory has no rlimit: those count reserved address space, which V8, Go, the JVM and sanitizers take freely."""
    lower(resource.RLIMIT_CORE, 0)
    lower(resource.RLIMIT_FSIZE, file_size)
    if tasks and os.getpid() == 1:
        lower(resource.RLIMIT_NPROC, tasks)


def volunteer_for_oom_kill() -> None:
    """Should memory run out between two samples, the kernel then looks at the commands first."""
    try:
        with open("/proc/self/oom_score_adj", "wb") as file:
            file.write(b"1000")
    except OSError:
        return


def lower(which: int, value: int) -> None:
    hard = resource.getrlimit(which)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(which, (value, value))
