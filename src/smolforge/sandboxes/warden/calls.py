"""One system call that a command is waiting in: its arguments, and the ways to answer it."""

import errno
import fcntl
import os
import struct

from .kernel import error

_RECEIVE, _SEND, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_QUESTION = struct.Struct("QIIiIQ6Q")
_ANSWER = struct.Struct("QqiI")
_CURRENT_FOLDER = -100
_LONGEST_PATH = 4096

# What a handler returns, if not the call's result.
PROCEED = -1  # the kernel runs the call
LATER = -2  # the handler will answer


def hand_over_directly(listener: int) -> None:
    """Since Linux 6.6 a question and its answer can skip the scheduler."""
    try:
        fcntl.ioctl(listener, _SET_FLAGS, 1)
    except OSError:
        return


class Call:
    def __init__(self, listener: int) -> None:
        """Raises OSError if the caller has died since it asked."""
        self._listener = listener
        question = bytearray(_QUESTION.size)
        fcntl.ioctl(listener, _RECEIVE, question)
        fields: tuple[int, ...] = _QUESTION.unpack(question)
        self._id, self.pid, _, self.number = fields[:4]
        self.words = fields[6:]
        self._opened: list[int] = []

    def integer(self, index: int) -> int:
        """An argument as the kernel reads a C int."""
        return (self.words[index] + (1 << 31) & 0xFFFFFFFF) - (1 << 31)

    def memory(self, index: int, size: int) -> bytes:
        """Up to `size` bytes at the address in that argument."""
        fd = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(fd, size, self.words[index])
        except (OSError, OverflowError):
            raise error(errno.EFAULT) from None
        finally:
            os.close(fd)

    def descriptor(self, index: int) -> str:
        """A path to what the descriptor in that argument has open."""
        fd = self.integer(index)
        return f"/proc/{self.pid}/cwd" if fd == _CURRENT_FOLDER else f"/proc/{self.pid}/fd/{fd}"

    def path(self, index: int, *, at: bool = False, may_be_empty: bool = False) -> str:
        """The path in that argument, as the warden can open it. With `at`, the argument before is its folder."""
        text, ended, _ = self.memory(index, _LONGEST_PATH).partition(b"\0")
        if not ended or not (text or may_be_empty):
            raise error(errno.ENOENT if ended else errno.ENAMETOOLONG)
        return self.located(os.fsdecode(text), self.descriptor(index - 1) if at else "")

    def located(self, path: str, folder: str = "") -> str:
        if path.startswith("/proc/self/"):
            return f"/proc/{self.pid}/{path.removeprefix('/proc/self/')}"
        folder = folder or f"/proc/{self.pid}/cwd"
        return os.path.join(folder, path) if path else folder

    def open(self, path: str, flags: int, mode: int = 0) -> int:
        """A descriptor that lasts until the call is answered."""
        self._opened.append(fd := os.open(path, flags, mode))
        return fd

    def detail(self, file: str, name: bytes) -> bytes:
        """A `name: value` line from one of the caller's files in /proc."""
        text = os.read(self.open(f"/proc/{self.pid}/{file}", os.O_RDONLY), 4096)
        return text.partition(b"\n%b:" % name)[2].partition(b"\n")[0].strip()

    def give(self, fd: int, flags: int) -> int:
        """Put a duplicate among the caller's descriptors. Returns its number there."""
        request = bytearray(struct.pack("QIIII", self._id, 0, fd, 0, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self._listener, _ADD_FD, request))

    def answer(self, result: int, failure: int = 0) -> None:
        while self._opened:
            os.close(self._opened.pop())
        try:
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(self._id, max(result, 0), -failure, result == PROCEED))
        except OSError:  # the caller has died, or was interrupted
            return
