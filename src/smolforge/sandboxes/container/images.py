"""Images in the engine's own store, and a record in SMOLFORGE_HOME of each layer that smolforge has added."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from smolforge.events import Progress, Record
from smolforge.sandboxes.container.engine import Engine, RefusedError, find_engine
from smolforge.sandboxes.container.launch import open_for_setup
from smolforge.sandboxes.guarantees import Backend
from smolforge.seams import BuiltLayer, Emit, LayerSpec, SandboxError

_TRANSFER_SECONDS = 3600


class Stored(Record, frozen=True):
    """A layer. The time of its file is that of its last use."""

    engine: str
    tag: str
    made: float
    bytes: int = 0

    def remove(self) -> None:
        """Raises SandboxError."""
        engine = find_engine(self.engine)
        if engine.image(self.tag):
            engine.ask("image", "rm", self.tag)


def stored(home: Path) -> list[tuple[Path, Stored]]:
    """Each layer with its record's file, and before any that it lies on."""
    found = []
    for file in (home / "images").glob("*.container"):
        try:
            found.append((file, msgspec.json.decode(file.read_bytes(), type=Stored)))
        except (OSError, msgspec.DecodeError):
            continue  # it is being written, or was never finished and so has no image
    return sorted(found, key=lambda each: -each[1].made)


class EngineImages:
    def __init__(self, home: Path, emit: Emit, backend: Backend) -> None:
        self._folder = home.absolute() / "images"
        self._emit = emit
        self._backend = backend

    def default(self, usual: str) -> str:
        return usual

    def resolve(self, name: str, earlier: str = "") -> str:
        engine = find_engine()
        if found := (engine.image(earlier) if earlier else None) or engine.image(name):
            return found.id
        self._emit(Progress(f"Fetching the image {name}"))
        try:
            engine.ask("pull", "--quiet", name, patience=_TRANSFER_SECONDS)
            return _made(engine, name)[0]
        except RefusedError as error:
            raise SandboxError(
                f"{engine.name} does not have the image {name}, and could not fetch it. {error} "
                "Check the name, your login and the network, or name another with --image."
            ) from None

    def extend(self, spec: LayerSpec) -> BuiltLayer:
        engine = find_engine()
        # With the folder in the key, gc in one store never takes a layer from another.
        key = hashlib.sha256(json.dumps([str(self._folder), spec.image, spec.command]).encode()).hexdigest()[:32]
        tag = f"localhost/smolforge-layer:{key}"
        with self._held(self._folder / f"{key}.container") as record:
            if found := engine.image(tag):
                os.utime(record)
                return BuiltLayer(found.id)
            with closing(open_for_setup(engine, spec, self._backend)) as container:
                outcome = container.run(spec.command, spec.timeout, keep=200_000)
                report, image = container.report(), ""
                if not (outcome.exit or outcome.limit):
                    container.run("kill -9 -1", 30)  # nothing may write while it is saved
                    image = self._commit(
                        engine, container.name, spec.image, Stored(engine.program, tag, time.time()), record
                    )
            return BuiltLayer(image, outcome, report.hosts_reached, report.hosts_refused)

    def _commit(self, engine: Engine, container: str, parent: str, layer: Stored, record: Path) -> str:
        """The container is saved while it runs, so that it can still remove itself if smolforge is killed."""
        record.write_bytes(msgspec.json.encode(layer))  # first, so that gc knows of every image
        try:
            engine.ask("commit", container, layer.tag, patience=_TRANSFER_SECONDS)
            image, size = _made(engine, layer.tag)
            size -= _made(engine, parent)[1]
        except RefusedError as error:
            raise SandboxError(f"{engine.name} could not save the layer. {error} Check its disk space.") from None
        record.write_bytes(msgspec.json.encode(msgspec.structs.replace(layer, bytes=max(size, 0))))
        return image

    @contextmanager
    def _held(self, record: Path) -> Iterator[Path]:
        """Runs that want the same layer wait for the first to make it."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            while True:
                with record.open("ab") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    if os.fstat(file.fileno()).st_nlink:
                        try:
                            yield record
                        finally:
                            if not os.fstat(file.fileno()).st_size:
                                record.unlink()
                        return
        except OSError as error:
            raise SandboxError(
                f"Cannot record a layer in {self._folder}: {error.strerror}. Make room there."
            ) from error


def _made(engine: Engine, name: str) -> tuple[str, int]:
    if found := engine.image(name):
        return found.id, found.size
    raise RefusedError(f"It does not list {name}.")
