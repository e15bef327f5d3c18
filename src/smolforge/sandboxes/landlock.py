"""The Landlock backend: the kernel filters files and system calls, with no helper program, root or namespace."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from smolforge.sandboxes import access
from smolforge.sandboxes.access import Rules
from smolforge.sandboxes.advice import UnavailableError
from smolforge.sandboxes.channel import GUEST, Channel, GuestDiedError, guest_command, interpreter, loader_variables
from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.inplace import private_folder
from smolforge.sandboxes.paths import entries, inside, real
from smolforge.sandboxes.session import THREADS_PER_PROCESS, Session
from smolforge.seams import SandboxSpec

# The package's own __init__ would import all of smolforge, so an empty module stands in for it.
_BOOT = (
    "import os, sys; sys.modules['box'] = box = type(sys)('box'); box.__path__ = [sys.argv[1]]; "
    "from box.warden.main import serve; serve(); os._exit(0)"
)
_KERNEL = ("/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
_SHARED = ("/tmp", "/dev/shm")
_REMEDY = "Landlock needs Linux 5.13 or later, with `landlock` listed in /sys/kernel/security/lsm."
_GAPS = (
    "system calls: no UDP or other datagram sockets, abstract sockets, System V IPC or extended attributes",
    "ports: a server listens on this machine's own loopback, where your other programs can reach it",
)
_SCOPED = 6
_UNSCOPED = "signals: checked by process id alone, as Linux is older than 6.12"


def open_landlock(spec: SandboxSpec) -> Session:
    abi = kernel_abi()
    with ExitStack() as cleanup:
        planned = access.plan(spec, cleanup)
        grants = [*grants_for(planned.rules), *_kernel_grants()]
        listed = [path for right, path in grants if right == "list" and _hides_a_folder(Path(path), planned.rules)]
        gaps = [*_GAPS, *[_UNSCOPED] * (abi < _SCOPED)]
        gaps += [f"hide: names, but no content, can be seen in the hidden folders of {path}" for path in listed]
        shared = _shared_folders(planned.rules, cleanup)
        channel = Channel(guest_command(interpreter(), GUEST, _BOOT), loader_variables())
        cleanup.callback(channel.close)
        lists = (*zip(*grants, strict=True), shared, shared.values(), (planned.placed.private, *shared.values()))
        try:
            channel.ask("confine", abi, _most_tasks(spec), *(wire.pack(*map(str, names)) for names in lists))
        except GuestDiedError as error:
            raise UnavailableError(f"Landlock failed to launch ({error.reason})") from error
        session = Session(channel, spec, planned.placed.setup, planned.report(BACKEND, spec, *gaps))
        session.cleanup.push(cleanup.pop_all())
        return session


def kernel_abi() -> int:
    """The version of the kernel's Landlock interface. Raises UnavailableError."""
    if sys.platform != "linux":
        raise UnavailableError("Landlock needs Linux")
    try:
        from smolforge.sandboxes.warden import kernel, landlock
    except ImportError as error:
        raise UnavailableError("Landlock needs a Python with ctypes") from error
    if not kernel.NUMBERS or sys.maxsize < 1 << 32:
        raise UnavailableError("Landlock is supported with a 64-bit Python on x86-64 and aarch64 only")
    try:
        return landlock.version()
    except OSError as error:
        raise UnavailableError(f"the kernel offers no Landlock ({error.strerror})", _REMEDY) from error


def grants_for(rules: Rules) -> Iterator[tuple[str, str]]:
    """Landlock only adds rights, so a folder that holds a denied path is granted entry by entry."""
    denied = {path for path, right in rules.items() if right == "deny"}
    above = {parent for path in denied for parent in path.parents}
    pending = [(right, path) for path, right in rules.items() if right != "deny"]
    for right, path in pending:
        if path not in above:
            yield right, str(path)
            continue
        # The right to list reaches all the way down, but Python imports nothing from a folder that it cannot list.
        if path.name.endswith("-packages") or not _hides_a_folder(path, rules):
            yield "list", str(path)
        children = (Path(entry.path) for entry in entries(path) if not entry.is_symlink())
        pending += [(right, child) for child in children if child not in denied]


def _hides_a_folder(folder: Path, rules: Rules) -> bool:
    return any(right == "deny" and inside(path, folder) and os.path.isdir(path) for path, right in rules.items())


def _kernel_grants() -> list[tuple[str, str]]:
    """Landlock itself keeps the environment, memory and descriptors of outside processes out of /proc."""
    devices = [("write", os.path.realpath(f"/dev/{name}")) for name in _DEVICES]
    return [*(("read", path) for path in _KERNEL), *devices]


def _shared_folders(rules: Rules, cleanup: ExitStack) -> dict[Path, Path]:
    """Each with a private folder on the same file system."""
    shared = {}
    for folder in dict.fromkeys(real(Path(name)) for name in _SHARED):
        if rules.get(folder) != "write":
            with suppress(OSError):
                shared[folder] = private_folder(str(folder), cleanup)
    return shared


def _most_tasks(spec: SandboxSpec) -> int:
    """The kernel counts all of the user's threads, so the allowance starts at the number on the whole machine."""
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    return running + max(spec.limits.processes * THREADS_PER_PROCESS, 1024)


BACKEND = Backend(
    "landlock",
    open_landlock,
    mounts=False,
    own_ports=False,
    require=kernel_abi,
    caveats={
        "reads": "a file's existence, size and times can be found by guessing its path, "
        "and what you put under a name that a command holds in /tmp or /dev/shm can be read",
        "writes": "what commands make in /tmp and /dev/shm is visible there while they run, "
        "and what you put under those names can be changed or lost",
        "secrets": "the command lines of your processes are visible",
        "memory": "by sampling only",
        "disk": "the total is held by sampling only",
        "processes": "by sampling, and by the kernel too unless smolforge runs as root",
        "lifetime": "unless its supervisor is killed from outside",
    },
)
