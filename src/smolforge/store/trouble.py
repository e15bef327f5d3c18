"""Says what is wrong with a store, and what to do about it."""

import errno
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec

from smolforge.seams import DamagedStoreError, StoreError

_LITTLE_SPACE = 2**20  # SQLite reports a full disk as any of several errors


def explained(path: Path, error: Exception) -> StoreError:
    code = _code(error)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, msgspec.DecodeError):
        return DamagedStoreError(
            f"The store {path} is damaged ({error}), and is left as it is. `smolforge doctor` says what to do."
        )
    if code == sqlite3.SQLITE_BUSY:
        return StoreError(f"Another program has locked the store {path}. Close it, then retry.")
    if getattr(error, "errno", 0) == errno.EROFS or is_read_only(path):
        return StoreError(f"The store {path} is read-only. Make it writable, or set SMOLFORGE_HOME to another folder.")
    if code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT) or is_full(path):
        return StoreError(f"The disk of the store {path} is full. Free some space, then retry.")
    return StoreError(
        f"Cannot use the store {path}: {error}. "
        "Check its permissions and the free space, or set SMOLFORGE_HOME to another folder."
    )


def too_new(path: Path) -> StoreError:
    return StoreError(f"{path} was written by a newer smolforge. Upgrade, or set another SMOLFORGE_HOME.")


def bars_only_writing(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)


def is_read_only(path: Path) -> bool:
    return any(os.path.exists(each) and not os.access(each, os.W_OK) for each in (path, path.parent))


def is_full(path: Path) -> bool:
    with suppress(OSError):
        disk = os.statvfs(path.parent)
        return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _LITTLE_SPACE
    return False


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
