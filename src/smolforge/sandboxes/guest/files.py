"""Reading and writing regular files, without ever blocking on a pipe or a device."""

import errno
import os
import stat

_CAREFULLY = os.O_NONBLOCK | os.O_NOCTTY


def read(path: str, limit: int) -> bytes:
    fd = os.open(_real(path), os.O_RDONLY | _CAREFULLY)
    try:
        status = os.fstat(fd)
        _require_regular(status)
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"File has {status.st_size:,} bytes, more than the limit of {limit:,}")
        with open(fd, "rb", closefd=False) as file:
            return file.read(status.st_size)
    finally:
        os.close(fd)


def write(path: str, data: bytes, read_only: list[str]) -> None:
    """Replace the file in one step, so that a full disk leaves the old content."""
    if path.endswith("/"):
        raise _error(errno.EISDIR)
    path = _real(path)
    if any(f"{path}/".startswith(f"{folder}/") for folder in read_only):
        raise _error(errno.EROFS)
    try:
        old = os.stat(path)
        _require_regular(old)
    except FileNotFoundError:
        old = None
        os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = os.path.join(os.path.dirname(path), f".smolforge-{os.urandom(6).hex()}")
    try:
        with open(_create(draft, old), "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except OSError as error:
        if os.path.lexists(draft):
            os.unlink(draft)
        # A file that is mounted by itself, or lies in a folder that takes no new names, can only change in place.
        if not old or error.errno not in (errno.EBUSY, errno.EROFS, errno.EACCES):
            raise
        with open(os.open(path, os.O_WRONLY | os.O_TRUNC | _CAREFULLY), "wb") as file:
            file.write(data)


def remove_tree(top: str) -> None:
    """As much as can be removed, of a folder in which no process works any more. No link is followed."""
    try:
        status = os.lstat(top)
    except OSError:
        return
    folders = [top] if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() else []
    for folder in folders:
        try:
            os.chmod(folder, 0o700)
            for entry in list(os.scandir(folder)):
                (folders.append if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        except OSError:
            continue
    for folder in reversed(folders):
        try:
            os.rmdir(folder)
        except OSError:
            continue


def _create(path: str, like: os.stat_result | None) -> int:
    """With its final mode, since under Landlock the guest cannot change one."""
    mask = os.umask(0)
    try:
        mode = stat.S_IMODE(like.st_mode) if like else 0o666 & ~mask
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    finally:
        os.umask(mask)


def _real(path: str) -> str:
    real = os.path.realpath(path)
    if real.startswith("/proc/"):  # the guest would open its own entries with rights that commands lack
        raise _error(errno.EACCES)
    return real


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
