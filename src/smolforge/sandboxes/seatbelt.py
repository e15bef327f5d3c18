"""The Seatbelt backend for macOS: sandbox-exec runs the guest under a generated profile."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from smolforge.sandboxes import access
from smolforge.sandboxes.access import Rules
from smolforge.sandboxes.advice import UnavailableError
from smolforge.sandboxes.channel import GUEST, Channel, GuestDiedError, guest_command, interpreter
from smolforge.sandboxes.guarantees import Backend, untested_gap
from smolforge.sandboxes.paths import real
from smolforge.sandboxes.session import Session
from smolforge.seams import SandboxSpec

_PROGRAM = "/usr/bin/sandbox-exec"
# Not all of /System: the user's own files are also below /System/Volumes/Data.
_SYSTEM = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select", "/private/var/db/xcode_select_link"),
)
_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec pseudo-tty ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-read* file-write-data file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
_OPERATIONS = {
    "read": "allow file-read* file-map-executable",
    "write": "allow file-read* file-map-executable file-write*",
    "deny": "deny file-read-data file-read-xattr file-map-executable file-write*",
}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_GAPS = (
    "loopback: tests cannot use TCP, since a profile cannot tell their servers from yours",
    "temporary files: only $TMPDIR is writable, and /tmp is not",
)


def _require() -> None:
    if not os.path.exists(_PROGRAM):
        raise UnavailableError(f"Seatbelt needs macOS, with {_PROGRAM}")


def open_seatbelt(spec: SandboxSpec) -> Session:
    _require()
    with ExitStack() as cleanup:
        planned = access.plan(spec, cleanup)
        listener = None if spec.hosts is None else cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        rules: Rules = {real(Path(path)): "read" for path in (*_SYSTEM, sys.base_prefix)}
        rules |= planned.rules | {real(GUEST): "read"}
        text = profile(rules, listener.getsockname()[1] if listener else None, listed=real(GUEST.parent))
        try:
            channel = Channel([_PROGRAM, "-p", text, *guest_command(interpreter(), real(GUEST))], {})
            setup = replace(planned.placed.setup, listener=listener)
            session = Session(
                channel, spec, setup, planned.report(BACKEND, spec, *_GAPS, untested_gap(BACKEND.untested))
            )
        except GuestDiedError as error:
            raise UnavailableError(f"Seatbelt failed to launch ({error.reason})") from error
        session.cleanup.push(cleanup.pop_all())
        return session


BACKEND = Backend(
    "seatbelt",
    open_seatbelt,
    mounts=False,
    own_ports=False,
    lacks={
        "memory": "macOS has no /proc to sample",
        "processes": "macOS has no /proc to sample",
        "lifetime": "a process that leaves its group lives on, still confined",
    },
    caveats={
        "reads": "a file's existence, size and times can be found by guessing its path",
        "time": "a process that leaves its group is not ended",
        "disk": "the total is held by sampling only",
    },
    untested="macOS",
    require=_require,
)


def profile(rules: Rules, proxy_port: int | None, listed: Path | None = None) -> str:
    """`listed` is a folder whose names alone may be read."""
    return _BASE + "".join(f"({line})\n" for line in _lines(rules, proxy_port, listed))


def _lines(rules: Rules, proxy_port: int | None, listed: Path | None) -> Iterator[str]:
    for path in sorted(rules, key=lambda path: path.parts):  # the last rule that matches decides
        yield f"{_OPERATIONS[rules[path]]} (subpath {quoted(path)})"
        if rules[path] == "write":
            yield f"allow network-bind network-inbound network-outbound (subpath {quoted(path)})"  # Unix sockets
    if listed:
        yield f"allow file-read-data (literal {quoted(listed)})"
    if proxy_port is not None:
        yield f'allow network-outbound (remote tcp "localhost:{proxy_port:d}")'
        yield 'allow mach-lookup (global-name "com.apple.trustd.agent")'  # it checks certificates


def quoted(path: Path) -> str:
    return f'"{str(path).translate(_ESCAPES)}"'
