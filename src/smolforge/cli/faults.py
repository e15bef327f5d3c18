"""Ends a command with a message and a true exit status when its output or the disk fails."""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from smolforge.cli.terminal import err

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_ADVICE = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space, then retry."),
    **dict.fromkeys((errno.EROFS, errno.EACCES), "Check its permissions, then retry."),
    errno.EIO: "Check the disk, then retry.",
}


class _Outlet(io.FileIO):
    """Keeps the first failure and drops all that follows, so that no work is cut short for want of a reader."""

    failure: OSError | None = None

    def write(self, data: "ReadableBuffer") -> int:
        while not self.failure:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # another program has left the pipe or terminal non-blocking
                import select

                select.select([], [self], [])
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


def guarded(command: Callable[[], int]) -> int:
    """Run a command, and give its exit status. That is never 0 if output was lost, unless its reader has left."""
    _fill_closed_streams()
    with redirect_stdout(_forgiving(1, sys.stdout)), redirect_stderr(_forgiving(2, sys.stderr)):
        return _status(command)


def _status(command: Callable[[], int]) -> int:
    try:
        status = command()
    except OSError as error:
        if error.errno not in _ADVICE:
            raise
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        complain(error, f"{where}{error.strerror}. {_ADVICE[error.errno]}")
        status = 2
    if (failure := lost_output()) is None:
        return status
    is_hung_up = failure.errno == errno.EIO and stat.S_ISCHR(os.fstat(1).st_mode)
    if is_hung_up or failure.errno == errno.EPIPE:  # as with `| head`, where a message would be noise
        return status
    complain(failure, f"Cannot write to standard output: {failure.strerror}. Send it elsewhere.")
    return status or 2


def complain(error: Exception, text: str) -> None:
    err().line(f"Error: {text}", "red")
    for note in getattr(error, "__notes__", ()):
        err().line(note)


def lost_output() -> OSError | None:
    """Why standard output has not taken all that was written to it."""
    sys.stdout.flush()
    outlet = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return outlet.failure if isinstance(outlet, _Outlet) else None


def _fill_closed_streams() -> None:
    """Or else the next file that is opened would take the place of one. Writing to a closed output still fails."""
    for number, stream in enumerate((sys.stdin, sys.stdout, sys.stderr)):
        if stream is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY if number == 2 else os.O_RDONLY), number)
            os.set_inheritable(number, True)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115


def _forgiving(number: int, like: TextIO | None) -> TextIO:
    if like and like not in (sys.__stdout__, sys.__stderr__):  # the calling program has redirected it
        return like
    buffer = io.BufferedWriter(_Outlet(number, "w", closefd=False))
    return io.TextIOWrapper(buffer, like.encoding if like else "utf-8", "replace", line_buffering=True)
