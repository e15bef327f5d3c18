"""The container backend: the guest as PID 1 of a Podman or Docker container."""

from pathlib import Path

from smolforge.sandboxes.guarantees import Backend
from smolforge.seams import Emit, Images, Sandbox, SandboxSpec


def _open(spec: SandboxSpec) -> Sandbox:
    from smolforge.sandboxes.container.launch import open_container

    return open_container(spec, BACKEND)


def _images(home: Path, emit: Emit) -> Images:
    from smolforge.sandboxes.container.images import EngineImages

    return EngineImages(home, emit, BACKEND)


def _require() -> None:
    from smolforge.sandboxes.container.engine import find_engine

    find_engine()


BACKEND = Backend(
    "container",
    _open,
    host_toolchains=False,
    caveats={"disk": "the total is held by sampling only"},
    untested="Docker, rootless Podman, macOS",
    images=_images,
    require=_require,
)
