"""Messages as lines of ASCII, since a service carries a process's output as text."""

import base64
import zlib
from collections.abc import Iterator

from smolforge.sandboxes.guest import wire

LARGEST_MESSAGE = 300 << 20
_PIECE = 1 << 20
_MARK = b"~"  # any other line is something that the shell or Python complained of


def encode(*fields: wire.Field) -> Iterator[bytes]:
    message = memoryview(wire.pack(*fields))
    for at in range(0, len(message), _PIECE):
        yield _MARK + base64.b64encode(zlib.compress(message[at : at + _PIECE], 1)) + b"\n"


class Decoder:
    """Holds no more than one message, whatever it is fed."""

    def __init__(self) -> None:
        self.complaint = b""
        self._line = bytearray()
        self._inbox = bytearray()

    def feed(self, data: bytes) -> Iterator[list[bytes]]:
        """The messages that are now whole. Raises ValueError."""
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = bytes(self._line + end), bytearray()
            if not line.startswith(_MARK):
                self.complaint = (self.complaint + line + b"\n")[-1000:]
                continue
            self._inbox += _unpacked(line[1:])
            if int.from_bytes(self._inbox[:8], "big") > LARGEST_MESSAGE:
                raise ValueError("a message is too large")
            while (message := wire.take(self._inbox)) is not None:
                yield message
        self._line += rest
        if len(self._line) > 2 * _PIECE:
            raise ValueError("a line is too long")


def _unpacked(text: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        piece = inflater.decompress(base64.b64decode(text, validate=True), _PIECE + 1)
    except zlib.error as error:
        raise ValueError("a line is damaged") from error
    if not inflater.eof:
        raise ValueError("a line is cut short or too long")
    return piece
