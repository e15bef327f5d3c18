"""Prunes cached environments and outlines. Any run may be about to use any of them, so none may be at work."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from smolforge import runs
from smolforge.pruning.records import RECENT, Item, Kind, Orders, size

_CACHES: dict[str, Kind] = {"environments": "environment", "outlines": "outline"}
_BESIDE = (".ready", ".lock", "-wal", "-shm", "-journal")
_OURS = re.compile(r".+-[0-9a-f]{20}|cards-\d+\.db|tmp-(?:[a-z0-9_]{8}|[0-9a-f]{16})")


def prune(home: Path, lock: Path, orders: Orders, *, is_busy: bool) -> Iterator[Item]:
    """Under the lock, old entries are only moved aside, so that a run that starts meanwhile hardly waits."""
    kept: list[tuple[Kind, str, list[Path], str]] = []
    doomed: list[tuple[Kind, str, list[Path], str]] = []
    with runs.locked(lock, patience=0.2) as is_ours:
        for cache, kind in _CACHES.items():
            for name, paths in _entries(home / cache).items():
                is_litter = name.startswith("tmp-")
                if not is_litter and _last_use(paths) > orders.cutoff:
                    kept.append((kind, name, paths, RECENT))
                elif (home / cache).is_symlink():
                    kept.append((kind, name, paths, "the cache is a link, so another store may be using it"))
                elif is_busy or not is_ours:
                    kept.append((kind, name, paths, "another smolforge is at work, and may need it"))
                else:
                    moved = paths if orders.dry_run or is_litter else list(map(_set_aside, paths))
                    doomed.append((kind, name, moved, "left by a killed process" if is_litter else "not used lately"))
    for entry in doomed:
        yield orders.free(*entry)
    for kind, name, paths, reason in kept:
        yield Item(kind, name, size(paths), False, reason)


def _entries(cache: Path) -> dict[str, list[Path]]:
    """Each entry's files. The markers that publish an environment come before it, and one may have several."""
    entries: dict[str, list[Path]] = {}
    for path in sorted(cache.iterdir(), key=lambda path: (path.suffix != ".ready", path)) if cache.is_dir() else ():
        name = next((path.name.removesuffix(end) for end in _BESIDE if path.name.endswith(end)), path.name)
        if not _OURS.fullmatch(name):
            continue
        if path.suffix == ".ready":
            with suppress(OSError, ValueError):
                name = path.read_text() or name
        entries.setdefault(name, []).append(path)
    return entries


def _last_use(paths: list[Path]) -> float:
    times = [0.0]
    for path in paths:
        with suppress(FileNotFoundError):
            times.append(path.lstat().st_mtime)
    return max(times)


def _set_aside(path: Path) -> Path:
    return path.rename(path.with_name(f"tmp-{os.urandom(8).hex()}"))
