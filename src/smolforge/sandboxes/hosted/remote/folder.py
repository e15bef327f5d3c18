"""File operations below one folder that follow no link and take no path that leads out."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Folder:
    def __init__(self, path: str, owner: int | None = None) -> None:
        self.path = path
        self._owner = owner  # of all that is made

    def reader(self, path: str) -> BinaryIO:
        with self._above(path) as (above, name):
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=above)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise OSError(errno.EINVAL, "Not a regular file", path)
        return open(fd, "rb")

    def link_text(self, path: str) -> bytes:
        with self._above(path) as (above, name):
            return os.fsencode(os.readlink(name, dir_fd=above))

    def make_folder(self, path: str) -> None:
        with self._above(path, make=True) as (above, name):
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.lstat(name, dir_fd=above).st_mode):
                    self._give(above, name)
                    return
            _remove(above, name)
            self._mkdir(above, name)

    def make_link(self, path: str, text: bytes) -> None:
        with self._above(path, make=True) as (above, name):
            _remove(above, name)
            os.symlink(os.fsdecode(text), name, dir_fd=above)
            self._give(above, name)

    def make_file(self, path: str, mode: int) -> BinaryIO:
        """A new file, so that no other name for an old one is written through."""
        with self._above(path, make=True) as (above, name):
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=above)
            self._give(above, name)
        os.fchmod(fd, mode)
        return open(fd, "wb")

    def rename(self, path: str, new_name: str) -> None:
        """Within its folder, over whatever has that name."""
        _parts(new_name)
        with self._above(path) as (above, name):
            try:
                os.rename(name, new_name, src_dir_fd=above, dst_dir_fd=above)
            except IsADirectoryError:
                _remove(above, new_name)
                os.rename(name, new_name, src_dir_fd=above, dst_dir_fd=above)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self._above(path) as (above, name):
            _remove(above, name)

    @contextmanager
    def _above(self, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        *folders, name = _parts(path)
        fd = os.open(self.path, _FOLDER)
        try:
            for folder in folders:
                if make:
                    with suppress(FileExistsError):
                        self._mkdir(fd, folder)
                fd, above = os.open(folder, _FOLDER, dir_fd=fd), fd
                os.close(above)
            yield fd, name
        finally:
            os.close(fd)

    def _mkdir(self, above: int, name: str) -> None:
        os.mkdir(name, 0o755, dir_fd=above)
        self._give(above, name)

    def _give(self, above: int, name: str) -> None:
        if self._owner is not None:
            os.chown(name, self._owner, self._owner, dir_fd=above, follow_symlinks=False)


def _parts(path: str) -> list[str]:
    parts = path.split("/")
    if "\0" in path or any(part in ("", ".", "..") for part in parts):
        raise OSError(errno.EINVAL, "Not a path within the folder", path)
    return parts


def _remove(above: int, name: str) -> None:
    try:
        mode = os.lstat(name, dir_fd=above).st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISDIR(mode):
        os.unlink(name, dir_fd=above)
        return
    fd = os.open(name, _FOLDER, dir_fd=above)
    try:
        for child in os.listdir(fd):
            _remove(fd, child)
    finally:
        os.close(fd)
    os.rmdir(name, dir_fd=above)
