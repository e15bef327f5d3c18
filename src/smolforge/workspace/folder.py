"""File operations below one folder that follow no link, even one that a running command swaps in meanwhile."""

import errno
import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from smolforge.workspace.paths import parents
from smolforge.workspace.snapshots import EXECUTABLE, FILE, LINK

READ, WRITE = 0o500, 0o700
TEMPORARY = ".smolforge-tmp"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def mode_of(status: os.stat_result) -> str | None:
    """Git's mode for a file or a link."""
    if stat.S_ISREG(status.st_mode):
        return EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
    return LINK if stat.S_ISLNK(status.st_mode) else None


class Folder:
    """`claim` is for folders of our own: the permissions to take back where a command has removed them."""

    def __init__(self, path: Path, claim: int = 0) -> None:
        self._claim = claim
        self._open = [("", self._enter(None, str(path)))]  # the way to the latest folder, as the next is often near

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._leave(0)

    def descriptor(self, folder: str, *, make: bool = False) -> int:
        """Valid until the next call."""
        if folder == self._open[-1][0]:
            return self._open[-1][1]
        while len(self._open) > 1 and not f"{folder}/".startswith(f"{self._open[-1][0]}/"):
            self._leave(len(self._open) - 1)
        for name in filter(None, folder[len(self._open[-1][0]) :].split("/")):
            above, descriptor = self._open[-1]
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            self._open.append((f"{above}/{name}" if above else name, self._enter(descriptor, name)))
        return self._open[-1][1]

    def status(self, path: str) -> os.stat_result | None:
        try:
            above, name = self._locate(path)
            return os.stat(name, dir_fd=above, follow_symlinks=False)
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise

    def names(self, folder: str) -> list[str]:
        return os.listdir(self.descriptor(folder))

    def reader(self, path: str) -> BinaryIO:
        """Open a regular file."""
        return open(self._open_file(path)[0], "rb", buffering=0)

    def read(self, path: str, mode: str = FILE) -> bytes:
        """A file's content, or where a link points."""
        if mode == LINK:
            above, name = self._locate(path)
            return os.fsencode(os.readlink(name, dir_fd=above))
        with self.reader(path) as file:
            return file.read()

    def start_of(self, path: str, most: int) -> bytes:
        """So many bytes of a regular file, in as few steps as can be."""
        descriptor, size = self._open_file(path)
        try:
            return os.read(descriptor, min(size, most))
        finally:
            os.close(descriptor)

    @contextmanager
    def writer(self, path: str, mode: str) -> Iterator[BinaryIO]:
        """Open a new regular file, making its folders."""
        above, name = self._locate(path, make=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(name, flags, 0o777 if mode == EXECUTABLE else 0o666, dir_fd=above), "wb", 8192) as file:
            yield file

    def create(self, path: str, mode: str, data: bytes) -> None:
        if mode == LINK:
            above, name = self._locate(path, make=True)
            os.symlink(data, os.fsencode(name), dir_fd=above)
        else:
            with self.writer(path, mode) as file:
                file.write(data)

    def replace(self, path: str, mode: str, data: bytes, permissions: int | None) -> None:
        """Put a file in place in one step, keeping the owner of the one that was there."""
        above, name = self._locate(path, make=True)
        owner = self.status(path) or os.fstat(above)
        temporary = path.removesuffix(name) + TEMPORARY
        self.unlink(temporary)
        try:
            if mode == LINK:
                self.create(temporary, mode, data)
            else:
                with self.writer(temporary, mode) as file:
                    with suppress(OSError):  # only root may give files away
                        os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                    if permissions is not None:
                        os.fchmod(file.fileno(), permissions)
                    file.write(data)
            os.rename(TEMPORARY, name, src_dir_fd=above, dst_dir_fd=above)
        finally:
            self.unlink(temporary)

    def unlink(self, path: str) -> None:
        if self.status(path):
            above, name = self._locate(path)
            os.unlink(name, dir_fd=above)

    def remove_if_empty(self, folder: str) -> bool:
        try:
            above, name = self._locate(folder)
            os.rmdir(name, dir_fd=above)
        except OSError:
            return False
        return True

    def below(self, path: str) -> Iterator[tuple[str, bool]]:
        """The path and all under it, each folder before its contents, with whether it is a folder."""
        pending = [path]
        while pending:
            if status := self.status(path := pending.pop()):
                yield path, stat.S_ISDIR(status.st_mode)
                if stat.S_ISDIR(status.st_mode):
                    pending += (f"{path}/{name}" for name in self.names(path))

    def remove(self, path: str) -> None:
        """Remove whatever is there."""
        for found, is_folder in reversed(list(self.below(path))):
            if is_folder:
                self.remove_if_empty(found)
            else:
                self.unlink(found)

    def obstacle(self, path: str) -> str | None:
        """The file or link, if any, that stands where a folder above the path should be."""
        return next(
            (up for up in parents(path) if (found := self.status(up)) and not stat.S_ISDIR(found.st_mode)), None
        )

    def _locate(self, path: str, *, make: bool = False) -> tuple[int, str]:
        folder, _, name = path.rpartition("/")
        return self.descriptor(folder, make=make), name

    def _open_file(self, path: str) -> tuple[int, int]:
        """A descriptor, and the file's size."""
        above, name = self._locate(path)
        descriptor = self._open_claiming(above, name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, stat.S_IRUSR)
        if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(errno.ENOENT, "Not a regular file", path)
        return descriptor, status.st_size

    def _enter(self, above: int | None, name: str) -> int:
        descriptor = self._open_claiming(above, name, _FOLDER, self._claim)
        if self._claim and (mode := os.fstat(descriptor).st_mode) & self._claim != self._claim:
            with suppress(PermissionError):
                os.fchmod(descriptor, mode | self._claim)
        return descriptor

    def _open_claiming(self, above: int | None, name: str, flags: int, needed: int) -> int:
        try:
            return os.open(name, flags, dir_fd=above)
        except PermissionError:
            if not self._claim:
                raise
        mode = os.stat(name, dir_fd=above, follow_symlinks=False).st_mode
        with suppress(NotImplementedError, ValueError):  # how Python says that it has become a link
            os.chmod(name, stat.S_IMODE(mode) | needed, dir_fd=above, follow_symlinks=False)
        return os.open(name, flags, dir_fd=above)

    def _leave(self, depth: int) -> None:
        while len(self._open) > depth:
            os.close(self._open.pop()[1])


def delete(folder: Path) -> None:
    """Remove a folder of our own, however deep or unreadable its contents."""
    remove = ["rm", "-rf", "--", str(folder)]
    if folder.exists() and subprocess.run(remove, stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["chmod", "-R", "u+rwx", str(folder)], stderr=subprocess.DEVNULL)
        subprocess.run(remove, stderr=subprocess.DEVNULL)
