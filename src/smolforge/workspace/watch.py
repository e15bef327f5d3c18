"""Has Linux say in which folders something has happened, so that a look at a large copy can pass over the rest."""

import os
import struct
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from smolforge.workspace.folder import Folder
from smolforge.workspace.paths import parents

# From inotify(7).
_WRITTEN, _LEFT_OR_MOVED, _CREATED = 0x2 | 0x4 | 0x8, 0x40 | 0x80 | 0x200, 0x100
_OVERFLOW, _ENDED, _IS_FOLDER = 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")
_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_SHARE = 8  # of the user's watches, one in so many is taken: their editor needs some too


class Watch:
    """It misses writes through a memory map or another folder's hard link. Without inotify, no folder is quiet."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}  # by the number of their watch
        self._quiet: set[str] = set()
        self._most = 0
        with suppress(OSError, ValueError, AttributeError, ImportError):
            import ctypes

            self._libc, most = ctypes.CDLL(None), int(_LIMIT.read_text()) // _SHARE
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            if self._descriptor >= 0:
                weakref.finalize(self, os.close, self._descriptor)
                self._most = most

    def quiet(self, root: Folder, folders: Iterable[str]) -> set[str]:
        """Where nothing has happened since the last look began. `folders`, parents first, are watched from now on."""
        if self._most:
            self._quiet -= self._stirred()
            self._add(root, folders)
        return self._quiet

    def looked(self) -> None:
        """All that `quiet` left out has been seen to."""
        self._quiet = set(self._folders.values())

    def _stirred(self) -> set[str]:
        stirred, gone = set[str](), set[str]()
        for number, kind, name in self._events():
            if kind & _OVERFLOW:
                gone.add("")
            elif (here := self._folders.get(number)) is not None:
                stirred.add(here)
                if kind & _ENDED:
                    gone.add(here)
                elif kind & _IS_FOLDER and kind & _LEFT_OR_MOVED:  # its watch follows it, and not its name
                    gone.add(f"{here}/{name}" if here else name)
        for number, here in list(self._folders.items()) if gone else ():
            if not gone.isdisjoint(("", here, *parents(here))):
                stirred.add(self._folders.pop(number))
                self._libc.inotify_rm_watch(self._descriptor, number)
        return stirred

    def _add(self, root: Folder, folders: Iterable[str]) -> None:
        watched = set(self._folders.values())
        for here in folders:
            if here not in watched and len(watched) < self._most and (not here or here.rpartition("/")[0] in watched):
                with suppress(OSError):
                    path = b"/proc/self/fd/%d" % root.descriptor(here)
                    number = self._libc.inotify_add_watch(self._descriptor, path, _WRITTEN | _LEFT_OR_MOVED | _CREATED)
                    if number >= 0:
                        self._folders[number] = here
                        watched.add(here)

    def _events(self) -> Iterator[tuple[int, int, str]]:
        """One read, which holds a full queue of usual events. If there may be more, that counts as an overflow."""
        try:
            data = os.read(self._descriptor, size := 1 << 20)
        except BlockingIOError:
            return
        at = 0
        while at < len(data):
            number, kind, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            yield number, kind, os.fsdecode(data[at - length : at].rstrip(b"\0"))
        if len(data) > size // 2:
            yield -1, _OVERFLOW, ""
