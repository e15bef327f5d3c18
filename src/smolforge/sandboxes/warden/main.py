"""The warden's life: confine a guest, answer for it until smolforge hangs up, then leave nothing behind."""

import _socket
import errno
import os
import resource
import select
import struct
import sys

from ..guest import harden, wire
from ..guest.command import Command
from ..guest.files import remove_tree
from ..guest.main import Guest
from . import calls, kernel, kin, landlock, seccomp
from .calls import LATER, Call
from .filing import Metadata, Names, open_terminal
from .places import Places
from .shared import Shared
from .sockets import Sockets
from .strays import Strays

_CONTROL = 0
_WORKING, _IDLE = b"+", b"-"


class Orders:
    """The first request, which says how to confine."""

    def __init__(self) -> None:
        inbox = bytearray()
        while not (request := wire.take(inbox)):
            if not (data := os.read(_CONTROL, 1 << 16)):
                os._exit(0)
            inbox += data
        self.ticket, self.abi, self.tasks = request[0], int(request[2]), int(request[3])
        rights, paths, public, private, self.temporary = map(wire.unpack, request[4:])
        self.grants = list(zip(rights, paths, strict=True))
        self.shared = [Shared(*pair) for pair in zip(public, private, strict=True)]


class ConfinedGuest(Guest):
    """Tells the warden when commands run, and counts the folders that the warden moves."""

    def __init__(self, warden: _socket.socket, movable: list[int]) -> None:
        super().__init__()
        self._warden = warden
        self._also_on_disk = [f"/proc/self/fd/{fd}/" for fd in movable]

    def _run(self, ticket: bytes, text: bytes, timeout: bytes, keep: bytes) -> None:
        self._tell(_WORKING)
        super()._run(ticket, text, timeout, keep)

    def _finish(self, command: Command, status: int) -> None:
        if not self._busy:
            self._tell(_IDLE)
        super()._finish(command, status)

    def _clear(self) -> bool:
        was_busy = super()._clear()
        self._tell(_IDLE)
        return was_busy

    def _tell(self, news: bytes) -> None:
        self._warden.send(news)
        self._warden.recv(1)


def serve() -> None:
    kernel.drop_privileges()  # so the warden can do nothing for a command that the command's user could not
    orders = Orders()
    ours, theirs = _socket.socketpair()
    if not (guest := os.fork()):
        ours.close()
        _be_guest(orders, theirs)
    theirs.close()
    strays = Strays()
    try:
        harden.protect()
        if (listener := _take_listener(ours, guest)) is not None:
            _answer_calls(orders, guest, ours, listener, strays)
    finally:
        kin.end_everything()
        for shared in orders.shared:
            shared.withdraw_all()
            strays.rescue(shared)
        for folder in orders.temporary:
            remove_tree(folder)


def _be_guest(orders: Orders, warden: _socket.socket) -> None:
    try:
        harden.volunteer_for_oom_kill()  # now, as /proc is about to be read-only
        if orders.tasks:
            harden.lower(resource.RLIMIT_NPROC, orders.tasks)
        own = [("write", folder) for each in orders.shared for folder in (each.store, *each.spares)]
        landlock.restrict(orders.abi, orders.grants + own)
        listener = seccomp.install(orders.abi)
        wire.attach(warden, listener)
        os.close(listener)
        if warden.recv(1):
            os.write(_CONTROL, wire.pack(orders.ticket, 0))
            ConfinedGuest(warden, [fd for each in orders.shared for fd in each.handles]).serve()
    except OSError as error:
        taken = error.errno == errno.EBUSY
        print("another program already answers this one's system calls" if taken else error, file=sys.stderr)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _take_listener(link: _socket.socket, guest: int) -> int | None:
    if not (attached := link.recvmsg(1, _socket.CMSG_SPACE(4))[1]):
        return None
    try:
        os.close(os.open(f"/proc/{guest}/mem", os.O_RDONLY))
    except OSError:
        print("a process may not read its child's memory here: see kernel.yama.ptrace_scope", file=sys.stderr)
        return None
    link.send(b"\0")
    return int(struct.unpack("i", attached[0][2])[0])


def _answer_calls(orders: Orders, guest: int, link: _socket.socket, listener: int, strays: Strays) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.umask(0)
    calls.hand_over_directly(listener)
    writable = [path for right, path in orders.grants if right == "write" and os.path.isdir(path)]
    places = Places(writable, orders.shared, strays)
    named = Metadata(places).handlers() | Names(places, orders.abi).handlers() | {"ioctl": open_terminal}
    named |= Sockets(places).handlers() | kin.Kin(guest).handlers()
    handlers = {kernel.NUMBERS[name]: handler for name, handler in named.items() if name in kernel.NUMBERS}
    waiting = select.poll()
    waiting.register(_CONTROL, select.POLLRDHUP)
    waiting.register(link, select.POLLIN)
    waiting.register(listener, select.POLLIN)
    while True:
        for fd, events in waiting.poll():
            if fd == _CONTROL or events != select.POLLIN:
                return
            if fd != listener:
                _hear(link, orders.shared)
                continue
            try:
                call = Call(listener)
            except OSError:
                continue
            try:
                result, failure = handlers[call.number](call), 0
            except OSError as error:
                result, failure = 0, error.errno or errno.EINVAL
            except (ValueError, OverflowError, RuntimeError, struct.error):  # absurd arguments, or no thread to be had
                result, failure = 0, errno.EINVAL
            places.settle()
            if result != LATER:
                call.answer(result, failure)


def _hear(link: _socket.socket, shared: list[Shared]) -> None:
    is_working = link.recv(1) == _WORKING
    for each in shared:
        (each.show_all if is_working else each.withdraw_all)()
    link.send(b"\0")
