"""Calls on files that Landlock does not guard, or refuses although they stay within the sandbox."""

import errno
import os
import stat
import struct

from . import landlock
from .calls import PROCEED, Call
from .kernel import error, syscall
from .places import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_NO_REPLACE = 1


class Metadata:
    """Landlock lets any file's mode, owner and times be changed, so the warden does that, for the sandbox's own."""

    def __init__(self, places: Places) -> None:
        self._places = places

    def handlers(self) -> "dict[str, Callable[[Call], int]]":
        pin, at = self._places.pin, self._at
        return {
            "chmod": lambda call: _chmod(call, pin(call, call.path(0)), 1),
            "fchmod": lambda call: _chmod(call, pin(call, call.descriptor(0)), 1),
            "fchmodat": lambda call: _chmod(call, at(call, 0), 2),
            "fchmodat2": lambda call: _chmod(call, at(call, call.integer(3)), 2),
            "chown": lambda call: _chown(call, pin(call, call.path(0)), 1),
            "lchown": lambda call: _chown(call, pin(call, call.path(0), follow=False), 1),
            "fchown": lambda call: _chown(call, pin(call, call.descriptor(0)), 1),
            "fchownat": lambda call: _chown(call, at(call, call.integer(4)), 2),
            "utime": lambda call: _touch(call, pin(call, call.path(0)), 1, 0),
            "utimes": lambda call: _touch(call, pin(call, call.path(0)), 1, 1000),
            "futimesat": lambda call: _touch(call, at(call, 0), 2, 1000),
            "utimensat": lambda call: _touch(call, at(call, call.integer(3)), 2, 1),
            "truncate": lambda call: syscall("truncate", pin(call, call.path(0)).encode(), call.words[1]),
        }

    def _at(self, call: Call, flags: int) -> str:
        """The file that the first two arguments name, as a folder's descriptor and a path."""
        itself = call.descriptor(0)
        path = call.path(1, at=True, may_be_empty=bool(flags & _EMPTY_PATH)) if call.words[1] else itself
        return self._places.pin(call, path, follow=path == itself or not flags & _NO_FOLLOW)


def _chmod(call: Call, path: str, index: int) -> int:
    os.chmod(path, call.words[index] & (0o7777 if os.getuid() else 0o1777))  # no program that makes others root
    return 0


def _chown(call: Call, path: str, index: int) -> int:
    try:
        os.chown(path, call.integer(index), call.integer(index + 1))
    except PermissionError:
        if os.getuid():  # tar and cp insist on it when they are root, which here lacks the capability
            raise
    return 0


def _touch(call: Call, path: str, index: int, unit: int) -> int:
    """`unit` is the nanoseconds in each time's fraction, or 0 if the call has whole seconds."""
    times = None
    if call.words[index]:
        words = struct.unpack("4q", call.memory(index, 32).ljust(32, b"\0"))
        parts = (words[0], words[1] * unit, words[2], words[3] * unit) if unit else (words[0], 0, words[1], 0)
        times = struct.pack("4q", *parts)
    return syscall("utimensat", 0, path.encode(), times, 0)


class Names:
    """Making, moving and removing. Landlock guards these, so any call that needs no help may proceed."""

    def __init__(self, places: Places, abi: int) -> None:
        self._places = places
        self._moves_all = abi < landlock.MOVES  # it then refuses every move and link between two folders

    def handlers(self) -> "dict[str, Callable[[Call], int]]":
        return {
            "open": lambda call: self._open(call, 0, call.integer(1), call.words[2]),
            "openat": lambda call: self._open(call, 1, call.integer(2), call.words[3]),
            "creat": lambda call: self._open(call, 0, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, call.words[1]),
            "mkdir": lambda call: self._make_folder(call, 0),
            "mkdirat": lambda call: self._make_folder(call, 1),
            "unlink": lambda call: self._remove(call, 0, 0),
            "rmdir": lambda call: self._remove(call, 0, _REMOVE_FOLDER),
            "unlinkat": lambda call: self._remove(call, 1, call.integer(2)),
            "rename": lambda call: self._move(call, "renameat2", 0, 0),
            "renameat": lambda call: self._move(call, "renameat2", 1, 0),
            "renameat2": lambda call: self._move(call, "renameat2", 1, call.integer(4)),
            "link": lambda call: self._move(call, "linkat", 0, 0),
            "linkat": lambda call: self._move(call, "linkat", 1, call.integer(4)),
        }

    def _open(self, call: Call, index: int, flags: int, mode: int) -> int:
        if flags & os.O_PATH:
            return PROCEED
        if not self._places.sharing(path := _path(call, index, index)):
            if flags & os.O_CREAT:
                self._places.note_made(call, path)
            return PROCEED
        private = self._places.entry(call, path)
        if os.path.lexists(private) and not stat.S_ISREG(os.lstat(private).st_mode):
            return PROCEED
        fd = call.open(private, flags | os.O_NOFOLLOW | os.O_NONBLOCK, _masked(call, mode))
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        return call.give(fd, flags)

    def _make_folder(self, call: Call, index: int) -> int:
        if not (shared := self._places.sharing(path := _path(call, index, index))) or os.path.exists(path):
            return PROCEED
        shared.make_folder(self._places.entry(call, path), _masked(call, call.words[index + 1]))
        return 0

    def _remove(self, call: Call, index: int, flags: int) -> int:
        if not (shared := self._places.sharing(path := _path(call, index, index))):
            self._places.note_removed(call, path)
            return PROCEED
        (shared.remove_folder if flags & _REMOVE_FOLDER else os.unlink)(self._places.entry(call, path))
        return 0

    def _move(self, call: Call, how: str, at: int, flags: int) -> int:
        places, old, new = self._places, _path(call, at, at), _path(call, 1 + 2 * at, at)
        places.note_moved(call, old, new)
        if not (old and new and (self._moves_all or places.sharing(old) or places.sharing(new))):
            return PROCEED
        try:
            source = places.pin(call, old) if how == "linkat" and flags & _FOLLOW else places.entry(call, old)
        except PermissionError:  # as Landlock says, so that programs copy the file instead
            raise error(errno.EXDEV) from None
        target = places.entry(call, new)
        try:
            return syscall(how, 0, os.fsencode(source), 0, os.fsencode(target), flags)
        except OSError as failure:
            is_link = failure.errno == errno.EXDEV and how != "linkat" and places.sharing(old)
            if not is_link or flags & ~_NO_REPLACE or not stat.S_ISREG(os.lstat(source).st_mode):
                raise
        return _carry(call, source, target, flags)


def _carry(call: Call, source: str, target: str, flags: int) -> int:
    """Move a shared file to another file system. The command's own way of doing so would copy the link to it."""
    status = os.fstat(reader := call.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
    draft = f"{os.path.dirname(target)}/.smolforge-{os.urandom(6).hex()}"
    writer = call.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
    try:
        left = status.st_size
        while left and (sent := os.sendfile(writer, reader, None, left)):
            left -= sent
        os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        syscall("renameat2", 0, os.fsencode(draft), 0, os.fsencode(target), flags)
    except OSError:
        os.unlink(draft)
        raise
    os.unlink(source)
    return 0


def open_terminal(call: Call) -> int:
    """The other end of a terminal that the caller made. Granting /dev/pts would give away the user's too."""
    details = f"fdinfo/{call.integer(0)}"
    number = call.detail(details, b"tty-index")
    if not number.isdigit():
        raise error(errno.ENOTTY)
    flags = call.integer(2)
    fd = call.open(f"/dev/pts/{int(number)}", flags & (os.O_RDWR | os.O_WRONLY | os.O_NONBLOCK) | os.O_NOCTTY)
    if call.detail(details, b"tty-index") != number:
        raise error(errno.EIO)
    return call.give(fd, flags)


def _path(call: Call, index: int, at: int) -> str:
    """Empty if it cannot be read, which leaves the call and its error to the kernel."""
    try:
        return call.path(index, at=bool(at))
    except OSError:
        return ""


def _masked(call: Call, mode: int) -> int:
    return mode & 0o777 & ~int(call.detail("status", b"Umask") or b"22", 8)
