"""Sockets. The warden makes each, and keeps hold of it until it has connected it or made it listen.

Taking a descriptor from a command only when needed would be simpler, but Docker forbids the call for that.
"""

import _socket
import _thread
import errno
import os
import stat

from ..guest import processes
from . import loopback
from .calls import LATER, PROCEED, Call
from .kernel import error
from .places import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FEW = 64
_LONGEST_ADDRESS = 128


class Sockets:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._held: dict[int, _socket.socket] = {}  # by inode
        self._listening: set[int] = set()
        self._crowd = _FEW

    def handlers(self) -> "dict[str, Callable[[Call], int]]":
        return {"socket": self._make, "bind": self._bind, "listen": self._listen, "connect": self._connect}

    def _make(self, call: Call) -> int:
        if len(self._held) >= self._crowd:
            self._release_closed()
        made = _socket.socket(call.integer(0), call.integer(1), call.integer(2))
        fd = call.give(made.fileno(), call.integer(1))
        self._held[os.fstat(made.fileno()).st_ino] = made
        return fd

    def _bind(self, call: Call) -> int:
        """A bound stream takes no connection until it listens, so letting this call proceed gives nothing away."""
        held, raw = self._held.get(_inode(call)), _address(call)
        if held is None:
            return PROCEED
        if held.family == _socket.AF_UNIX:
            if not self._places.sharing(path := _path(call, raw)):
                return PROCEED
            held.bind(self._places.entry(call, path))
            return 0
        if not (wanted := loopback.parse(raw)):
            raise error(errno.EAFNOSUPPORT)
        only_v6 = held.family == loopback.V6 and held.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY)
        if not (address := loopback.bound_to(wanted[0], bool(only_v6))):
            raise error(errno.EADDRNOTAVAIL)
        if wanted[1]:  # a command may have found this port free by binding a socket and closing it
            self._release_closed()
        held.bind((loopback.text(address, held.family), wanted[1]))
        return 0

    def _listen(self, call: Call) -> int:
        if (inode := _inode(call)) in self._listening:
            return 0
        if not (held := self._held.get(inode)):
            raise error(errno.EINVAL)
        if held.family != _socket.AF_UNIX:
            self._require_own_port(held)
        elif not isinstance(held.getsockname(), str):  # an abstract name, which all of the machine shares
            raise error(errno.EACCES)
        held.listen(call.integer(1))
        self._listening.add(inode)
        del self._held[inode]
        return 0

    def _require_own_port(self, held: _socket.socket) -> None:
        if not held.getsockname()[1]:
            held.bind(("127.0.0.1" if held.family == loopback.V4 else "::1", 0))
        host, port = held.getsockname()[:2]
        if not loopback.is_home(loopback.plain(_socket.inet_pton(held.family, host))):
            raise error(errno.EACCES)
        # With SO_REUSEPORT it could share a port with one of the user's servers.
        if any(taken == port and inode not in self._listening for _, taken, inode in loopback.listeners()):
            raise error(errno.EADDRINUSE)

    def _connect(self, call: Call) -> int:
        inode, raw = _inode(call), _address(call)
        if not (held := self._held.get(inode)):
            raise error(errno.EISCONN)
        target: str | tuple[str, int]
        if held.family == _socket.AF_UNIX:
            target = self._places.pin(call, _path(call, raw))
        else:
            wanted = loopback.parse(raw)
            if not wanted or not (address := loopback.destination(*wanted, loopback.listeners(), self._listening)):
                raise error(errno.ECONNREFUSED if wanted and loopback.is_home(wanted[0]) else errno.ENETUNREACH)
            target = (loopback.text(address, held.family), wanted[1])

        def connect() -> None:
            failure: int = errno.EINVAL
            try:
                failure = held.connect_ex(target)
                if failure in (0, errno.EINPROGRESS):
                    self._held.pop(inode, None)
                    held.close()
            finally:
                call.answer(0, failure)

        _thread.start_new_thread(connect, ())  # it blocks while the server's queue is full
        return LATER

    def _release_closed(self) -> None:
        """Let go of the sockets that no command has open any more."""
        wanted = {f"socket:[{inode}]": inode for inode in list(self._held)}
        for process in processes.descendants():
            try:
                names = os.listdir(folder := f"/proc/{process.pid}/fd")
            except OSError:
                continue
            for name in names:
                try:
                    wanted.pop(os.readlink(f"{folder}/{name}"), None)
                except OSError:
                    continue
        for inode in wanted.values():
            self._held.pop(inode, None)
        self._crowd = max(_FEW, 2 * len(self._held))


def _inode(call: Call) -> int:
    try:
        status = os.stat(call.descriptor(0))
    except FileNotFoundError:
        raise error(errno.EBADF) from None
    if not stat.S_ISSOCK(status.st_mode):
        raise error(errno.ENOTSOCK)
    return status.st_ino


def _address(call: Call) -> bytes:
    return call.memory(1, min(max(call.integer(2), 0), _LONGEST_ADDRESS))


def _path(call: Call, raw: bytes) -> str:
    """The file that a Unix address names. An abstract one is refused."""
    if not (name := raw[2:].partition(b"\0")[0]):
        raise error(errno.EACCES)
    return call.located(os.fsdecode(name))
