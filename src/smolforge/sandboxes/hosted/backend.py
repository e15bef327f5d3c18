"""What makes a service into a backend."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.hosted.service import CAVEATS, NoImageError, Service
from smolforge.seams import Emit, Images, Sandbox, SandboxSpec

if TYPE_CHECKING:
    from smolforge.sandboxes.hosted.visit import Visit

_DEFAULT_IMAGE = "docker.io/library/python:3.13-bookworm"
_UNTESTED = "the real service"


def hosted_backend(name: str, connect: Callable[[], Service]) -> Backend:
    def open_sandbox(spec: SandboxSpec) -> Sandbox:
        from smolforge.sandboxes.hosted.sandbox import HostedSandbox

        return HostedSandbox(partial(_arrive, connect(), backend, replace(spec, image=spec.image or _DEFAULT_IMAGE)))

    def open_images(home: Path, emit: Emit) -> Images:
        from smolforge.sandboxes.hosted.layers import Layers

        return Layers(connect(), backend, home, emit)

    backend = Backend(
        name,
        open_sandbox,
        "hosted",
        host_toolchains=False,
        caveats=CAVEATS,
        untested=_UNTESTED,
        images=open_images,
        require=connect,
    )
    return backend


def _arrive(service: Service, backend: Backend, spec: SandboxSpec) -> "Visit":
    """Installed dependencies are sent once, and are then a layer of the image."""
    from smolforge.sandboxes.hosted.cargo import Cargo
    from smolforge.sandboxes.hosted.layers import Layers
    from smolforge.sandboxes.hosted.visit import Visit

    cargo = Cargo(spec)
    if not (spec.home and cargo.built):
        return Visit(service, backend, spec, cargo.given)
    layers = Layers(service, backend, spec.home)
    try:
        return Visit(service, backend, replace(spec, image=layers.holding(spec, cargo.built)), cargo.given)
    except NoImageError:
        return Visit(service, backend, replace(spec, image=layers.holding(spec, cargo.built, anew=True)), cargo.given)
