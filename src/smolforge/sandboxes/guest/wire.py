"""Messages between smolforge and the guest: lists of byte strings, each preceded by its length."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket

Field = bytes | str | int | float

_WIDTH = 8


def pack(*fields: Field) -> bytes:
    parts = [field if isinstance(field, bytes) else os.fsencode(str(field)) for field in fields]
    return _sized(b"".join(_sized(part) for part in parts))


def take(buffer: bytearray) -> list[bytes] | None:
    """Remove the first message from the buffer, if all of it has arrived."""
    end = _WIDTH + int.from_bytes(buffer[:_WIDTH], "big")
    if len(buffer) < end:
        return None
    fields, at = [], _WIDTH
    while at < end:
        start = at + _WIDTH
        at = start + int.from_bytes(buffer[at:start], "big")
        fields.append(bytes(buffer[start:at]))
    del buffer[:end]
    return fields


def unpack(message: bytes) -> list[str]:
    """A list of names that was packed to travel as one field."""
    return [os.fsdecode(field) for field in take(bytearray(message)) or ()]


def attach(link: "_socket.socket", fd: int) -> None:
    """Send one byte with a descriptor."""
    from _socket import SCM_RIGHTS, SOL_SOCKET

    link.sendmsg([b"\0"], [(SOL_SOCKET, SCM_RIGHTS, fd.to_bytes(4, sys.byteorder))])


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(_WIDTH, "big") + data
