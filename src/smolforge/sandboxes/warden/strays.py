"""Files that other programs put in a sandbox's folder while it lay in /tmp or /dev/shm. They must outlast it."""

import os
import stat

from .shared import Shared, identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class Strays:
    """All belong to the same user, so a stray is any file under a name that no command was seen to make."""

    def __init__(self) -> None:
        self._own: set[tuple[tuple[int, ...], str]] = set()

    def claim(self, folder: str, name: str) -> None:
        self._own.add((identity(folder, follow=True), name))

    def disclaim(self, folder: str, name: str) -> None:
        self._own.discard((identity(folder, follow=True), name))

    def claim_all(self, top: str) -> None:
        for folder, name in _files(top):
            self.claim(folder, name)

    def rescue(self, shared: Shared) -> None:
        """Into NAME.kept-..., so that no command can take a name for good by passing its file off as a stray."""
        suffix = f".kept-{os.urandom(4).hex()}"
        for folder, name in _files(shared.store):
            if folder != shared.store and (identity(folder), name) not in self._own:
                top, _, below = folder.removeprefix(f"{shared.store}/").partition("/")
                kept = f"{shared.public}/{top.lstrip('.')[:50] or 'smolforge'}{suffix}"
                try:
                    os.makedirs(kept, 0o700, exist_ok=True)
                    os.makedirs(f"{kept}/{below}", 0o700, exist_ok=True)
                    os.chmod(folder, 0o700)
                    os.rename(f"{folder}/{name}", f"{kept}/{below}/{name}")
                except (OSError, RecursionError):
                    continue


def _files(top: str) -> "Iterator[tuple[str, str]]":
    """The regular files below, each as its folder and name. No link is followed."""
    pending = [top]
    while pending:
        try:
            if not stat.S_ISDIR(os.lstat(folder := pending.pop()).st_mode):
                continue
            entries = list(os.scandir(folder))
            pending += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            yield from ((folder, entry.name) for entry in entries if entry.is_file(follow_symlinks=False))
        except OSError:
            continue
