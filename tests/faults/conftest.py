"""A finished run to act on, and disks of the test's own."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from faults.support import BEFORE, CHANGE, stored
from projects import write


class Disks:
    """A private mount namespace. Commands enter it with `prefix`, and the test sees into it through `inside`."""

    def __init__(self, holder, entry):
        self.prefix = ["nsenter", f"--target={holder}", "--mount", *entry]
        self._root = Path(f"/proc/{holder}/root")

    def inside(self, path):
        return self._root / path.relative_to("/")

    def mount(self, *arguments):
        subprocess.run([*self.prefix, "mount", *map(str, arguments)], check=True)

    def small(self, folder, kilobytes):
        """Put a small disk in the folder's place, with the same files."""
        self.mount("-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", folder)
        shutil.copytree(folder, self.inside(folder), symlinks=True, dirs_exist_ok=True)

    def read_only(self, path):
        self.mount("--bind", "-o", "ro", path, path)

    def fill(self, folder, *, but=0):
        with open(self.inside(folder) / "filler", "wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(4096))
            file.truncate(max(file.tell() - but * 1024, 0))

    def free(self, folder):
        (self.inside(folder) / "filler").unlink()


@pytest.fixture
def disks():
    is_root = os.geteuid() == 0
    unshare = ["unshare", "--mount", *["--map-root-user"] * (not is_root)]
    if not shutil.which("nsenter") or subprocess.run([*unshare, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("this machine makes no mount namespaces")
    with subprocess.Popen([*unshare, "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield Disks(holder.pid, [] if is_root else ["--user", "--preserve-credentials"])


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # so that nothing is installed
    return write(tmp_path / "project", BEFORE)


@pytest.fixture
def run(project):
    return stored(project, CHANGE)
