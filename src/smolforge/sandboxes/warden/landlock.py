"""The Landlock rule set: which files a process may open, make and remove."""

import os
import stat
import struct

from .kernel import syscall

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": ~_MAKE_DEVICES}
_TCP = _SOCKETS_AND_SIGNALS = 3
_PATH_BENEATH = 1

# The first version of the interface that has each.
MOVES, TRUNCATION, NETWORK, SCOPES = 2, 3, 4, 6


def version() -> int:
    """Raises OSError if the kernel has no Landlock, or has it switched off."""
    return syscall("landlock_create_ruleset", None, 0, 1)


def restrict(abi: int, grants: list[tuple[str, str]]) -> None:
    """Leave this process and its descendants only these rights, each `list`, `read` or `write` below a real path."""
    handled = _REFER - 1 | _REFER * (abi >= MOVES) | _TRUNCATE * (abi >= TRUNCATION)
    wanted = struct.pack("QQQ", handled, _TCP * (abi >= NETWORK), _SOCKETS_AND_SIGNALS * (abi >= SCOPES))
    rules = syscall("landlock_create_ruleset", wanted, len(wanted), 0)
    for right, path in grants:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError, NotADirectoryError):
            continue
        possible = handled if stat.S_ISDIR(os.fstat(fd).st_mode) else handled & _ON_FILES
        syscall("landlock_add_rule", rules, _PATH_BENEATH, struct.pack("=Qi", _RIGHTS[right] & possible, fd), 0)
        os.close(fd)
    syscall("landlock_restrict_self", rules, 0)
    os.close(rules)
