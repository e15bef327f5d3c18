"""The bubblewrap backend: namespaces around a guest that runs as PID 1."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from smolforge.events import SandboxReport
from smolforge.sandboxes import advice, environment
from smolforge.sandboxes.channel import Channel, GuestDiedError, guest_command
from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.mountpoints import arrange
from smolforge.sandboxes.paths import inside
from smolforge.sandboxes.session import MB, THREADS_PER_PROCESS, Session, Setup
from smolforge.sandboxes.view import GUEST_INSIDE, UID, Layer, View, plan
from smolforge.seams import SandboxError, SandboxSpec

_OVERLAY, _NO_NESTING, _SIZE = "--tmp-overlay", "--disable-userns", "--size"
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LARGEST_SCRATCH_FILE = 16 * MB


def _program() -> str:
    if (program := shutil.which("bwrap")) is None:
        raise advice.missing()
    return program


def open_bwrap(spec: SandboxSpec) -> Session:
    program = _program()
    if not os.path.isdir(spec.copy):
        raise SandboxError(f"The working copy {spec.copy} is gone. Start a new run.")
    view = plan(spec)
    with ExitStack() as cleanup:
        view.layers, skipped = arrange(view.layers, cleanup)
        known = _optional_flags(program)
        reason = ""
        # bwrap may know a flag that the kernel, the file system or a setuid installation then refuses.
        for flags in dict.fromkeys((known, known - {_OVERLAY}, known - {_NO_NESTING}, known & {_SIZE})):
            try:
                session = _Launch(spec, view, flags, skipped).start(program)
            except GuestDiedError as error:
                reason = error.reason
            else:
                session.cleanup.push(cleanup.pop_all())
                return session
        raise advice.failed(reason)


BACKEND = Backend(
    "bwrap",
    open_bwrap,
    caveats={"memory": "by sampling only", "disk": "the total is held by sampling only"},
    require=_program,
)


@cache
def _optional_flags(program: str) -> frozenset[str]:
    try:
        usage = subprocess.run([program, "--help"], capture_output=True, env={}, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise advice.failed(str(error)) from error
    return frozenset(usage.decode(errors="replace").split()) & {_OVERLAY, _NO_NESTING, _SIZE}


class _Launch:
    """One attempt, with one choice of optional flags."""

    def __init__(self, spec: SandboxSpec, view: View, flags: frozenset[str], skipped: list[Path]) -> None:
        self._spec = spec
        self._view = view
        self._flags = flags
        self._as_root = os.getuid() == 0
        self._held = ExitStack()  # what bwrap needs only until the guest runs
        self._fds: list[int] = []
        self._layers = {target: self._possible(layer) for target, layer in view.layers.items()}
        self._gaps = [f"mount: {target} is left out, as a link or a file is in its way" for target in skipped]
        if any(layer != view.layers[target] for target, layer in self._layers.items()):
            self._gaps.append("scratch: dependencies are read-only, as bwrap or the kernel offers no overlay for them")
        # Before Linux 5.14 the rlimit counts all of the user's processes, also those outside.
        per_namespace = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]
        self._tasks = spec.limits.processes * THREADS_PER_PROCESS if per_namespace and not self._as_root else 0

    def start(self, program: str) -> Session:
        view = self._view
        with self._held:
            info = self._memory_file(b"")
            options = [*self._isolation(), *self._mounts(), "--info-fd", str(info)]
            arguments = self._memory_file(b"".join(os.fsencode(option) + b"\0" for option in options))
            command = [program, "--args", str(arguments), *guest_command(view.python, GUEST_INSIDE)]
            channel = Channel(command, {}, self._fds)
            setup = Setup(
                view.root,
                view.env,
                on_disk=self._targets("write"),
                in_memory=[Path("/"), *self._targets("temporary")],  # overlays keep their changes in the root's
                tasks=self._tasks,
            )
            session = Session(channel, self._spec, setup, self._report())
            if found := re.search(rb'"child-pid": *(\d+)', os.pread(info, 4096, 0)):
                channel.guest_pid = int(found[1])
                with suppress(OSError):  # the guest cannot do this itself where its /proc is read-only
                    Path(f"/proc/{channel.guest_pid}/oom_score_adj").write_text("1000")
            return session

    def _isolation(self) -> list[str]:
        # No --die-with-parent: it fires when the spawning thread ends. The guest exits when its socket closes.
        options = ["--unshare-all", "--unshare-user", "--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL"]
        options += ["--hostname", environment.USER, "--new-session", "--as-pid-1", "--chdir", "/"]
        if not inside(self._view.python, "/usr/bin"):  # some builds find libpython only so
            options += ["--setenv", "LD_LIBRARY_PATH", str(self._view.python.parent.parent / "lib")]
        return options + [_NO_NESTING] * (_NO_NESTING in self._flags)

    def _mounts(self) -> list[str]:
        options = ["--proc", "/proc", "--dev", "/dev"]
        if self._as_root:  # the mapped user is then the owner of the kernel's settings and of the device nodes
            options += ["--remount-ro", "/proc", *self._private_devices()]
        for target, layer in self._layers.items():
            options += [*self._mount(layer), str(target)]
        for target in (*self._targets("blank"), Path("/dev"), Path("/")):
            options += ["--remount-ro", str(target)]
        return options

    def _mount(self, layer: Layer) -> list[str]:
        match layer.kind:
            case "read":
                return ["--ro-bind", layer.source]
            case "write":
                return ["--bind", layer.source]
            case "scratch" if os.path.isdir(layer.source):
                return ["--overlay-src", layer.source, _OVERLAY]
            case "scratch":
                mode = f"{stat.S_IMODE(os.stat(layer.source).st_mode):04o}"
                return ["--perms", mode, "--bind-data", str(self._memory_file(Path(layer.source).read_bytes()))]
            case "temporary":
                size = min(self._spec.limits.disk_mb, self._spec.limits.memory_mb) * MB
                return [_SIZE, str(size), "--tmpfs"] if _SIZE in self._flags else ["--tmpfs"]
            case "blank":
                return ["--tmpfs"]
            case "mask":
                return ["--ro-bind-data", str(self._memory_file(b""))]
            case "link":
                return ["--symlink", layer.source]
            case "file":
                return ["--perms", "0644", "--file", str(self._memory_file(layer.source.encode()))]

    def _possible(self, layer: Layer) -> Layer:
        if layer.kind != "scratch":
            return layer
        if os.path.isdir(layer.source):
            possible = _OVERLAY in self._flags
        else:
            readable = os.path.isfile(layer.source) and os.access(layer.source, os.R_OK)
            possible = readable and os.path.getsize(layer.source) <= _LARGEST_SCRATCH_FILE
        return layer if possible else Layer("read", layer.source)

    def _private_devices(self) -> list[str]:
        """Nodes of its own, so that `chmod 0 /dev/null` cannot reach the host's."""
        options = []
        try:
            folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="smolforge-"))
            for name in _DEVICES:
                os.mknod(f"{folder}/{name}", stat.S_IFCHR, os.stat(f"/dev/{name}").st_rdev)
                os.chmod(f"{folder}/{name}", 0o666)
                os.close(os.open(f"{folder}/null", os.O_RDONLY))  # fails where devices are forbidden
                options += ["--dev-bind", f"{folder}/{name}", f"/dev/{name}"]
        except OSError:
            self._gaps.append("devices: smolforge runs as root, so commands can change the mode of /dev/null")
            return []
        return options

    def _memory_file(self, content: bytes) -> int:
        fd = os.memfd_create("smolforge")
        self._held.callback(os.close, fd)
        self._fds.append(fd)
        os.pwrite(fd, content, 0)
        return fd

    def _targets(self, *kinds: str) -> list[Path]:
        return [target for target, layer in self._layers.items() if layer.kind in kinds]

    def _report(self) -> SandboxReport:
        gaps = []
        if not self._tasks:
            why = "smolforge runs as root" if self._as_root else "Linux is older than 5.14"
            gaps.append(f"processes: by sampling only, as {why}")
        if _SIZE not in self._flags:
            gaps.append("temporary files: by sampling only, as this bwrap cannot size a tmpfs")
        if _NO_NESTING not in self._flags:
            gaps.append("user namespaces: commands can create them, as this bwrap cannot forbid that")
        readable = [str(target) for target in self._targets("read") if not inside(target, GUEST_INSIDE.parent)]
        return BACKEND.report(
            "none" if self._spec.hosts is None else "allow-list",
            readable=tuple(dict.fromkeys("/etc (parts)" if inside(path, "/etc") else path for path in readable)),
            writable=(
                *map(str, self._targets("write")),
                *(f"{target} (discarded)" for target in self._targets("scratch", "temporary")),
            ),
            gaps=(*gaps, *self._gaps),
        )
