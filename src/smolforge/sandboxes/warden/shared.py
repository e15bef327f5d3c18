"""Names that commands make directly in /tmp or /dev/shm, where Landlock could only grant everything or nothing.

What is made there really lies in a private store, and the shared folder gets a link to it. A folder should not look
like a link, so it is one of a few spares that were granted at the start: a Landlock rule moves with its folder.
"""

import os

from .kernel import syscall

_SPARES = 32
_NO_REPLACE = 1


class Shared:
    def __init__(self, public: str, private: str) -> None:
        self.public = public
        self.identity = identity(public)
        self.store = f"{private}/shared"
        self.spares = [f"{private}/spare{number}" for number in range(_SPARES)]
        for folder in (self.store, *self.spares):
            os.mkdir(folder, 0o700)
        self.handles = [os.open(spare, os.O_PATH) for spare in self.spares]
        self._homes = {identity(spare): spare for spare in self.spares}
        self._links: set[str] = set()
        self._folders: dict[str, tuple[int, ...]] = {}

    def folders(self) -> list[str]:
        """Those that lie in the shared folder just now."""
        return [f"{self.public}/{name}" for name in self._folders]

    @property
    def has_names(self) -> bool:
        return bool(self._links or self._folders)

    def holds(self, real_path: str) -> bool:
        return f"{real_path}/".startswith(tuple(f"{folder}/" for folder in (self.store, *self.folders())))

    def may_use(self, name: str) -> bool:
        """Never a hidden name: programs look for settings such as .git in every folder above their own."""
        if name in self._links or name in self._folders:
            return True
        return not name.startswith(".") and not os.path.lexists(f"{self.public}/{name}")

    def fetch(self, name: str) -> str:
        """Where the name lies in the store, with a folder brought back there. To be followed by `show`."""
        public, private = f"{self.public}/{name}", f"{self.store}/{name}"
        if name in self._folders:
            if identity(public) == self._folders[name]:
                os.rename(public, private)
            del self._folders[name]
        return private

    def show(self, name: str) -> None:
        """Make the shared folder agree with the store, unless someone else has taken the name."""
        public, private = f"{self.public}/{name}", f"{self.store}/{name}"
        found = identity(private)
        try:
            if not found or found in self._homes:
                self._unlink(name)
            if found in self._homes and self.may_use(name):
                syscall("renameat2", 0, os.fsencode(private), 0, os.fsencode(public), _NO_REPLACE)
                self._folders[name] = identity(public)
            elif found and name not in self._links and self.may_use(name):
                os.symlink(private, public)
                self._links.add(name)
        except OSError:
            return

    def make_folder(self, private: str, mode: int) -> None:
        spare = next((spare for spare in self.spares if identity(spare) in self._homes), None)
        if spare is None or os.path.lexists(private):
            os.mkdir(private, mode)
        else:
            os.chmod(spare, mode | 0o700)
            os.rename(spare, private)

    def remove_folder(self, private: str) -> None:
        if (home := self._homes.get(identity(private))) and not os.listdir(private):
            os.rename(private, home)
        else:
            os.rmdir(private)

    def show_all(self) -> None:
        try:
            names = os.listdir(self.store)
        except OSError:  # a command has closed it
            return
        for name in names:
            self.show(name)

    def withdraw_all(self) -> None:
        """Free the names for another sandbox, while no command runs in this one."""
        for name in (*self._links, *self._folders):
            try:
                self._unlink(name)
                if name in self._folders:
                    self._make_way(name)
                    self.fetch(name)
            except OSError:
                continue

    def _make_way(self, name: str) -> None:
        """Undo what a command could do to keep its folder from being moved back."""
        public, private = f"{self.public}/{name}", f"{self.store}/{name}"
        os.chmod(self.store, 0o700)
        if identity(private):
            os.rename(private, f"{self.store}/.{os.urandom(8).hex()}")
        if identity(public) in self._homes:
            os.chmod(public, os.stat(public).st_mode | 0o200)

    def _unlink(self, name: str) -> None:
        if name in self._links:
            self._links.remove(name)
            if os.readlink(public := f"{self.public}/{name}") == f"{self.store}/{name}":
                os.unlink(public)


def identity(path: str, *, follow: bool = False) -> tuple[int, ...]:
    """Empty if there is nothing at that path."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except OSError:
        return ()
    return status.st_dev, status.st_ino
