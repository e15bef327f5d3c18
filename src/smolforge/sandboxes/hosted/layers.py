"""Images that are saved at the service, and the records here of which holds what."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from smolforge.events import Progress
from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.hosted.service import NoImageError, Service, machine_memory
from smolforge.sandboxes.hosted.visit import Visit
from smolforge.seams import BuiltLayer, Emit, LayerSpec, Mount, SandboxError, SandboxSpec

_SETUP_ROOT = Path("/var/lib/smolforge/setup")


class Layers:
    """A record can outlast its image, which the service may expire and the user may delete."""

    def __init__(self, service: Service, backend: Backend, home: Path, emit: Emit = lambda event: None) -> None:
        self._service, self._backend, self._emit = service, backend, emit
        self._folder = home / "images"

    def default(self, usual: str) -> str:
        return usual

    def resolve(self, name: str, earlier: str = "") -> str:
        """The service fetches an image once and keeps it, so the name goes on standing for the same."""
        self._emit(Progress(f"Starting {name} on {self._service.title}. An image's first use takes minutes"))
        return name

    def extend(self, spec: LayerSpec) -> BuiltLayer:
        memory = machine_memory(spec.limits)
        with self._record(spec.image, memory, spec.command) as (name, record), tempfile.TemporaryDirectory() as empty:
            if image := record.read():
                with suppress(NoImageError):
                    self._service.rent(image, memory, ()).kill()
                    return BuiltLayer(image)
            bare = SandboxSpec(Path(empty), _SETUP_ROOT, limits=spec.limits, hosts=spec.hosts, image=spec.image)
            with closing(Visit(self._service, self._backend, bare, (), as_root=True)) as visit, visit.lease.in_use():
                outcome = visit.session.run(self._service.before_setup + spec.command, spec.timeout, keep=200_000)
                if outcome.exit or outcome.limit:
                    return BuiltLayer("", outcome)
                return BuiltLayer(_noted(record, visit.save(name)), outcome)

    def holding(self, spec: SandboxSpec, mounts: Sequence[Mount], *, anew: bool = False) -> str:
        """The spec's image with these mounts in place. They come from the cache, where nothing changes once built."""
        versions = [
            (str(mount.target), mount.mode, str(mount.source), mount.source.stat().st_mtime_ns) for mount in mounts
        ]
        inputs = (spec.image, machine_memory(spec.limits), versions)
        with self._record(*inputs) as (name, record), tempfile.TemporaryDirectory() as empty:
            if not anew and (image := record.read()):
                return image
            bare = SandboxSpec(
                Path(empty), spec.root, tuple(mounts), limits=spec.limits, image=spec.image, home=spec.home
            )
            with closing(Visit(self._service, self._backend, bare, mounts)) as visit:
                if gaps := [gap for gap in visit.session.report().not_enforced if gap.startswith("mount:")]:
                    raise SandboxError(f"Cannot put the dependencies in the image ({gaps[0]}). Check its free space.")
                return _noted(record, visit.save(name))

    @contextmanager
    def _record(self, *inputs: object) -> Iterator[tuple[str, TextIO]]:
        """Locked, so that runs which need the same layer build it once."""
        key = hashlib.sha256(ascii(inputs).encode()).hexdigest()[:20]
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            record = (self._folder / f"{key}.{self._backend.name}").open("a+", encoding="utf-8")
        except OSError as error:
            raise SandboxError(f"Cannot write in {self._folder}: {error.strerror}. Make room there.") from error
        with record:
            fcntl.flock(record, fcntl.LOCK_EX)
            os.utime(record.fileno())
            record.seek(0)
            yield f"smolforge-{key}", record


def _noted(record: TextIO, image: str) -> str:
    record.truncate(0)
    record.write(image)
    return image
