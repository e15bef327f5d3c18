"""The rules for TCP addresses: commands listen only on loopback, and connect only to what they listen on."""

V4, V6 = 2, 10
_MAPPED = bytes(10) + b"\xff\xff"
_HOME4, _HOME6 = b"\x7f\0\0\1", bytes(15) + b"\1"
_LISTENING = b"0A"

Listener = tuple[bytes, int, int]  # its address, with an IPv4 one in four bytes; its port; its inode


def parse(raw: bytes) -> tuple[bytes, int] | None:
    """The address and port in a struct sockaddr, if it is an internet one."""
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == V4 and len(raw) >= 16:
        return raw[4:8], port
    return (plain(raw[8:24]), port) if family == V6 and len(raw) >= 24 else None


def plain(address: bytes) -> bytes:
    return address[12:] if len(address) == 16 and address.startswith(_MAPPED) else address


def text(address: bytes, family: int) -> str:
    """One of the two loopback addresses, as a socket of that family takes it."""
    return "::1" if address == _HOME6 else "127.0.0.1" if family == V4 else "::ffff:127.0.0.1"


def is_home(address: bytes) -> bool:
    """Not all of 127.0.0.0/8, where firewall rules may lead elsewhere, as to Docker's name server."""
    return address in (_HOME4, _HOME6)


def bound_to(address: bytes, only_v6: bool) -> bytes | None:
    """What a request to bind becomes: every interface means loopback. None if it is refused."""
    if not any(address):
        return _HOME6 if len(address) == 16 and only_v6 else _HOME4
    return address if is_home(address) else None


def destination(address: bytes, port: int, listeners: list[Listener], own: set[int]) -> bytes | None:
    """Where a connection may go. None unless only the sandbox's own sockets could take it."""
    if any(address) and not is_home(address):
        return None
    there = [listener for listener in listeners if listener[1] == port]
    if any(inode not in own for _, _, inode in there):
        return None
    # A server that asked for both families on every interface is on the IPv4 address alone.
    choices = (_HOME6, _HOME4) if len(address) == 16 else (_HOME4,)
    return next((home for home in choices if any(listener[0] == home for listener in there)), None)


def listeners() -> list[Listener]:
    """All of this machine's, from the kernel's tables, which begin with them."""
    found = []
    for table in ("/proc/self/net/tcp", "/proc/self/net/tcp6"):
        try:
            with open(table, "rb") as file:
                file.readline()
                for fields in map(bytes.split, file):
                    if fields[3] != _LISTENING:
                        break
                    digits, port = fields[1].decode().split(":")
                    words = (bytes.fromhex(digits[at : at + 8])[::-1] for at in range(0, len(digits), 8))
                    found.append((plain(b"".join(words)), int(port, 16), int(fields[9])))
        except FileNotFoundError:  # IPv6 is switched off
            continue
    return found
