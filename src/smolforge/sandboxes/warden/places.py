"""Where commands may write, and so where the warden will act for them."""

import errno
import os

from .calls import Call
from .kernel import error
from .shared import Shared, identity
from .strays import Strays


class Places:
    def __init__(self, writable: list[str], shared: list[Shared], strays: Strays) -> None:
        self.shared = shared
        self._strays = strays
        self._writable = [*writable, *(each.store for each in shared)]
        self._by_identity = {each.identity: each for each in shared}
        self._touched: list[tuple[Shared, str]] = []

    def pin(self, call: Call, path: str, *, follow: bool = True) -> str:
        """A path to the same file that no command can redirect. Raises OSError unless that file is theirs."""
        fd = call.open(path, os.O_PATH | os.O_NOFOLLOW * (not follow))
        actual = os.readlink(pinned := f"/proc/self/fd/{fd}")
        folders = (*self._writable, *(folder for each in self.shared for folder in each.folders()))
        is_nameless = actual.startswith(("pipe:", "socket:")) or (actual.startswith("/memfd:") and not os.fstat(fd)[3])
        if not is_nameless and not f"{actual}/".startswith(tuple(f"{folder}/" for folder in folders)):
            raise error(errno.EACCES)
        return pinned

    def sharing(self, path: str) -> Shared | None:
        """The shared folder that the path lies directly in, if commands may use that name."""
        folder, name = _split(path)
        shared = self._by_identity.get(identity(folder, follow=True))
        return shared if shared and shared.may_use(name) else None

    def entry(self, call: Call, path: str) -> str:
        """Like `pin`, for a name that is to be made, moved or removed. Its last part must not be followed."""
        folder, name = _split(path)
        if shared := self.sharing(path):
            self._touched.append((shared, name))
            return shared.fetch(name)
        if name in ("", ".", ".."):
            raise error(errno.EBUSY)
        return f"{self.pin(call, folder)}/{name}"

    def note_made(self, call: Call, path: str) -> None:
        if self._is_exposed(call, path) and not os.path.lexists(path):
            self._strays.claim(*_split(path))

    def note_removed(self, call: Call, path: str) -> None:
        if self._is_exposed(call, path):
            self._strays.disclaim(*_split(path))

    def note_moved(self, call: Call, old: str, new: str) -> None:
        if is_exposed := self._is_exposed(call, new):
            self._strays.claim(*_split(new))
        if (is_exposed or self.sharing(new)) and not (self._is_exposed(call, old) or self.sharing(old)):
            self._strays.claim_all(old)

    def _is_exposed(self, call: Call, path: str) -> bool:
        """Whether it lies within a folder that commands made in a shared one, where other programs can write too."""
        if not (path and any(each.has_names for each in self.shared)):
            return False
        try:
            actual = os.readlink(f"/proc/self/fd/{call.open(_split(path)[0], os.O_PATH)}")
        except OSError:
            return False
        return any(each.holds(actual) for each in self.shared)

    def settle(self) -> None:
        """Show what became of the shared names that `entry` gave out."""
        while self._touched:
            shared, name = self._touched.pop()
            shared.show(name)


def _split(path: str) -> tuple[str, str]:
    folder, _, name = path.rstrip("/").rpartition("/")
    return folder or "/", name
