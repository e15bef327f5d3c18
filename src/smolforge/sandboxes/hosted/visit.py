"""One stay on one machine: renting it, furnishing it, and giving it back."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from smolforge.events import SandboxReport
from smolforge.sandboxes import environment
from smolforge.sandboxes.guarantees import Backend, untested_gap
from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.hosted.cargo import Cargo
from smolforge.sandboxes.hosted.lease import Lease
from smolforge.sandboxes.hosted.link import Link
from smolforge.sandboxes.hosted.mirror import Mirror
from smolforge.sandboxes.hosted.remote.folder import Folder
from smolforge.sandboxes.hosted.remote.launch import HOME, identity
from smolforge.sandboxes.hosted.service import Service, host_names, machine_memory
from smolforge.sandboxes.session import THREADS_PER_PROCESS, Session, Setup
from smolforge.seams import Mount, SandboxError, SandboxSpec

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", HOME)
_CHORE_SECONDS = 300


class Visit:
    def __init__(
        self, service: Service, backend: Backend, spec: SandboxSpec, mounts: Sequence[Mount], *, as_root: bool = False
    ) -> None:
        """`mounts` are those of the spec that its image does not hold already."""
        cargo = Cargo(spec)
        self.machine = service.rent(spec.image, machine_memory(spec.limits), host_names(spec.hosts or ()))
        self.lease = Lease(self.machine)
        try:
            with self.lease.in_use():
                self.link = Link(self.machine, service.title)
                _refuse_this_machine(self.link, service, spec)
                self.mirror = Mirror(self.link, spec, cargo)
                self.session = self._furnish(backend, spec, cargo, mounts, as_root)
        except BaseException:
            self.lease.end()
            raise

    def save(self, name: str) -> str:
        with self.lease.in_use():
            self.link.finish()
            return self.machine.save(name)

    def close(self) -> None:
        self.link.close()
        self.lease.end()

    def _furnish(
        self, backend: Backend, spec: SandboxSpec, cargo: Cargo, mounts: Sequence[Mount], as_root: bool
    ) -> Session:
        try:
            place, alone, own_user, said = self.link.ask(
                "prepare", int(as_root), environment.GITCONFIG, *self.mirror.describe()
            )
        except OSError as error:
            raise SandboxError(
                f"Cannot make {spec.root} in the sandbox: {error.strerror}. Try another image."
            ) from None
        root, gaps = Path(os.fsdecode(place)), self.mirror.begin(mounts)
        if not int(alone):
            gaps.append("supervisor: commands can end it, as this machine offers no process namespace")
        if not int(own_user):
            gaps.append("user: commands can change their dependencies, as the service does not start as root")
        of_image = dict(pair.split("=", 1) for pair in wire.unpack(said))
        path = (*spec.path, *of_image.pop("PATH").split(":"), *environment.SYSTEM_PATH)
        setup = Setup(
            root,
            environment.variables(root, Path(HOME), Path("/tmp"), path) | of_image | dict(spec.env),
            on_disk=[*(mount.target for mount in cargo.shared), *map(Path, _TEMPORARY)],
            read_only=cargo.read_only,
            tasks=spec.limits.processes * THREADS_PER_PROCESS,
        )
        session = Session(self.link, spec, setup, _report(backend, spec, cargo, gaps))
        if os.path.isdir(spec.copy / ".git"):
            session.run(_first_commit(spec.copy), _CHORE_SECONDS)
        return session


def _refuse_this_machine(link: Link, service: Service, spec: SandboxSpec) -> None:
    """The relay empties the project's path, so an emulator that confines nothing would cost the real project."""
    paths = (str(spec.root), str(spec.copy))
    if set(link.ask("identify", *paths)) & {identity(path).encode() for path in paths} - {b""}:
        raise SandboxError(
            f"The {service.title} sandbox sees this machine's files. Check the address set for the service."
        )


def _report(backend: Backend, spec: SandboxSpec, cargo: Cargo, gaps: list[str]) -> SandboxReport:
    return backend.report(
        "none" if spec.hosts is None else "allow-list",
        readable=("the image", *(str(mount.target) for mount in (*cargo.built, *cargo.given))),
        writable=(*(str(mount.target) for mount in cargo.shared), *(f"{path} (discarded)" for path in _TEMPORARY)),
        gaps=(*gaps, untested_gap(backend.untested)),
    )


def _first_commit(copy: Path) -> str:
    """The user's history stays here, so git gets a repository of one commit."""
    excluded = ""
    with suppress(OSError), Folder(os.path.realpath(copy)).reader(".git/info/exclude") as file:
        excluded = os.fsdecode(file.read(1 << 20))
    return (
        f"git init -q && mkdir -p .git/info && printf %s {shlex.quote(excluded)} > .git/info/exclude && git add -A && "
        "git -c gc.auto=0 commit -q --allow-empty -m 'The project when this sandbox was opened'"
    )
