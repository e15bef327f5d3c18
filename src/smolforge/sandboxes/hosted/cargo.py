"""Deciding what of a sandbox's folders leaves this machine."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from smolforge.sandboxes.hosted.link import PROGRAM
from smolforge.sandboxes.hosted.remote.launch import HOME
from smolforge.sandboxes.paths import entries, inside, real
from smolforge.sandboxes.session import MB
from smolforge.seams import Mount, SandboxError, SandboxSpec

_HISTORY = "/run/smolforge/objects"
_LARGEST_REGISTRY_MB = 256


class Cargo:
    """`shared` is kept in step, `built` can be kept in an image, and `given` is sent to each sandbox."""

    def __init__(self, spec: SandboxSpec) -> None:
        self._spec = spec
        if not os.path.isdir(spec.copy):
            raise SandboxError(f"The working copy {spec.copy} is gone. Start a new run.")
        if any(inside(needed, spec.root) for needed in ("/usr/bin", "/usr/local/bin", "/etc", "/proc", HOME, PROGRAM)):
            raise SandboxError(f"{spec.root} holds folders that the sandbox needs. Start in a project's own folder.")
        self.hidden = [real(path) for path in spec.hide]
        for path in below(self.hidden, real(spec.root)):
            if os.path.lexists(spec.copy / path):
                raise SandboxError(
                    f"{spec.root / path} cannot be hidden, as it is copied with the project. Move it, or ignore it."
                )
        mounts = sorted(map(self._checked, spec.mounts), key=lambda mount: mount.target.parts)
        self.read_only = [mount.target for mount in mounts if mount.mode == "read"]
        # A file of the copy that is mounted on itself travels with the copy.
        self._mounts = [mount for mount in mounts if not inside(mount.source, real(spec.copy))]
        sent = [mount for mount in self._mounts if self._may_leave(mount)]
        self.shared = [Mount(real(spec.copy), spec.root, "write"), *(m for m in sent if m.mode == "write")]
        self.built = [mount for mount in sent if mount.mode != "write" and self.is_built(mount)]
        self.given = [mount for mount in sent if mount.mode != "write" and not self.is_built(mount)]
        if spec.hosts is not None:  # a package manager passes over a folder of packages that is missing
            self.given = [mount for mount in self.given if not _exceeds(mount.source, _LARGEST_REGISTRY_MB)]
        for mount in self.given:
            if _exceeds(mount.source, spec.limits.disk_mb):
                raise SandboxError(
                    f"{mount.source} is too large to send: the disk limit is {spec.limits.disk_mb:,} MB. "
                    "Raise `disk_mb`, or leave it out."
                )

    def apart(self, shared: Mount) -> list[str]:
        return below((mount.target for mount in self._mounts), shared.target) + below(self.hidden, shared.source)

    def is_built(self, mount: Mount) -> bool:
        return self._spec.home is not None and inside(mount.source, real(self._spec.home / "environments"))

    def _checked(self, mount: Mount) -> Mount:
        if not os.path.exists(mount.source):
            raise SandboxError(f"{mount.source} should be in the sandbox but does not exist. Restore it.")
        if inside(mount.source, self._spec.copy) and not inside(real(mount.source), real(self._spec.copy)):
            raise SandboxError(f"{mount.source} has become a link that leaves the project. Remove the link.")
        return replace(mount, source=real(mount.source), target=Path(os.path.normpath(self._spec.root / mount.target)))

    def _may_leave(self, mount: Mount) -> bool:
        """Git's objects hold whatever was once committed or stashed, and Go's downloads other projects' modules."""
        source = mount.source
        is_history = inside(mount.target, _HISTORY) or (source.name == "objects" and (source / "pack").is_dir())
        is_downloads = f"{mount.target.as_uri()}," == self._spec.env.get("SMOLFORGE_DOWNLOADS")
        return self.is_built(mount) or not (is_history or is_downloads or inside(source, *self.hidden))


def _exceeds(source: Path, megabytes: int) -> bool:
    room, pending = megabytes * MB, [source]
    while pending and room >= 0:
        with suppress(OSError):
            status = os.lstat(path := pending.pop())
            room -= status.st_size
            pending += map(Path, entries(path)) if stat.S_ISDIR(status.st_mode) else ()
    return room < 0


def below(paths: Iterable[Path], folder: Path) -> list[str]:
    """Those paths that lie within the folder, as seen from it."""
    return [str(path.relative_to(folder)) for path in paths if path != folder and inside(path, folder)]
