"""Folders that are built once under a lock, and never written again."""

import fcntl
import hashlib
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from smolforge.environments.records import InstallError
from smolforge.events import Progress
from smolforge.seams import Emit

_LAYOUT = 1  # part of every key: raise it when what goes into a folder changes


def key(kind: str, *inputs: object) -> str:
    """A folder name that stands for these inputs."""
    text = json.dumps([_LAYOUT, *inputs], sort_keys=True, default=repr)
    return f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:20]}"


def toolchain(*programs: str) -> list[tuple[str, int, int]]:
    """What identifies programs on PATH without starting them."""
    found = [Path(path).resolve() for path in map(shutil.which, programs) if path]
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in found]


class Cache:
    """Environments hold their own absolute path, so they are built in place and published by `KEY.ready`."""

    def __init__(self, folder: Path, emit: Emit, timeout: float) -> None:
        self._folder = folder
        self._emit = emit
        self._timeout = timeout

    def find(self, name: str) -> Path | None:
        try:
            folder = self._folder / (self._folder / f"{name}.ready").read_text()
        except FileNotFoundError:
            return None
        with suppress(OSError):
            os.utime(self._folder / f"{name}.ready")  # gc goes by this time
        return folder if folder != self._folder and folder.is_dir() else None

    def holds(self, folder: Path) -> bool:
        return folder.parent == self._folder

    def ensure(self, name: str, build: Callable[[Path], object]) -> Path:
        """The published folder of that name. `build` fills an empty one if there is none."""
        if found := self.find(name):
            return found
        with self._writing(), self._lock(name):
            if found := self.find(name):
                return found
            folder = self._folder / name
            (self._folder / f"{name}.ready").unlink(missing_ok=True)
            _remove(folder)  # left by a build that was killed
            folder.mkdir()
            try:
                build(folder)
            except BaseException:
                _remove(folder)
                raise
            self.publish(name, folder)
            return folder

    def publish(self, name: str, folder: Path) -> None:
        """Let `name` stand for a finished folder, unless it already stands for one."""
        if self.find(name):
            return
        with self._writing():
            with tempfile.NamedTemporaryFile("w", dir=self._folder, prefix="tmp-", delete=False) as marker:
                marker.write(folder.name)
            os.replace(marker.name, self._folder / f"{name}.ready")

    @contextmanager
    def temporary(self) -> Iterator[Path]:
        """A private folder that is removed afterwards."""
        with self._writing():
            folder = Path(tempfile.mkdtemp(dir=self._folder, prefix="tmp-"))
        try:
            yield folder
        finally:
            _remove(folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise InstallError(
                f"Cannot build an environment in {self._folder}: {error}. Make room there, or set SMOLFORGE_HOME."
            ) from error

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        deadline = time.monotonic() + 2 * self._timeout
        with (self._folder / f"{name}.lock").open("w") as lock:
            waiting = False
            while not _try_lock(lock.fileno()):
                if time.monotonic() > deadline:
                    raise InstallError("Another run is still installing the same packages. Stop it, or try later.")
                if not waiting:
                    self._emit(Progress("Waiting for another run that is installing the same packages"))
                    waiting = True
                time.sleep(0.05)
            yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove(folder: Path) -> None:
    # Go's module cache, for one, is made of read-only folders.
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
