"""The limits that no rlimit can express, held by sampling: total memory, processes and disk."""

import os
import stat
import time

from . import processes

_SLACK = 1 << 20
_LAG = 0.01  # seconds, by which a file's times can be behind the clock


class Growth:
    """How much has been written under some folders, which are walked only when free space has fallen enough."""

    def __init__(self, folders: list[str], limit: int) -> None:
        self._folders = folders
        self._limit = limit
        self._since = 0.0
        self._free: dict[int, int] = {}
        self._written = 0
        self._fallen = 0

    def begin(self) -> None:
        """Count from the first command, as the copy may still be written after the launch."""
        if not self._since:
            self._since, self._free = time.time() - _LAG, self._free_space()

    def exceeded(self) -> bool:
        """True only while it grows, so that a command that cleans up can still run."""
        free = self._free_space()
        self._fallen += sum(max(0, self._free.get(device, now) - now) for device, now in free.items())
        self._free = free
        if self._fallen < max(self._limit - self._written, _SLACK):
            return False
        before, self._written, self._fallen = self._written, self._measure(), 0
        return self._written >= self._limit and self._written != before

    def settle(self) -> None:
        """What was written between a breach and the kill is not the next command's doing."""
        self._written = self._measure()

    def _free_space(self) -> dict[int, int]:
        free = {}
        for folder in self._folders:
            try:
                space = os.statvfs(folder)
                free[os.stat(folder).st_dev] = space.f_bfree * space.f_frsize
            except OSError:
                continue
        return free

    def _measure(self) -> int:
        sizes = {}
        pending = list(self._folders)
        while pending:
            path = pending.pop()
            if (status := _status(path, follow=False)) and status.st_dev in self._free:
                if status.st_ctime >= self._since:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
                if stat.S_ISDIR(status.st_mode):
                    pending += _entries(path)
        for process in processes.descendants():  # a deleted file keeps its space while it is open
            for path in _entries(f"/proc/{process.pid}/fd"):
                if (status := _status(path, follow=True)) and not status.st_nlink and status.st_dev in self._free:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())


class Watchdog:
    def __init__(self, memory: int, count: int, disk: int, on_disk: list[str], in_memory: list[str]) -> None:
        self._memory = memory
        self._count = count
        self._growth = Growth(on_disk, disk)
        self._temporary_limit = min(memory, disk)
        self._temporary = dict.fromkeys(in_memory, 0)

    def breach(self) -> str:
        """The limit that is exceeded just now, or nothing."""
        if processes.crowded(self._count):
            return "processes"
        running = processes.descendants()
        if len(running) > self._count:
            return "processes"
        roughly = sum(process.resident for process in running)
        if roughly > self._memory and sum(process.own_memory() for process in running) > self._memory:
            return "memory"
        return "disk" if self.disk_filled() else ""

    def begin(self) -> None:
        self._growth.begin()

    def settle(self) -> None:
        self.disk_filled()
        self._growth.settle()

    def disk_filled(self) -> bool:
        filled = self._growth.exceeded()
        for folder, before in self._temporary.items():
            space = os.statvfs(folder)
            used = self._temporary[folder] = (space.f_blocks - space.f_bfree) * space.f_frsize
            filled |= used >= self._temporary_limit and used > before
        return filled


def _status(path: str, *, follow: bool) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except OSError:
        return None


def _entries(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    except OSError:
        return []
