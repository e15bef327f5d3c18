"""The sandbox backends, chosen by name."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from smolforge.sandboxes.guarantees import Backend
from smolforge.seams import OpenSandbox, SandboxError, UsageError

# Each module has a BACKEND, and is imported when first needed.
_MODULES = {
    "bwrap": "bwrap",
    "container": "container",
    "e2b": "hosted.e2b",
    "modal": "hosted.modal",
    "none": "unconfined",
}
_PLANNED = ("landlock", "seatbelt", "container", "e2b", "modal")


def backend_named(name: str) -> Backend:
    if name not in _MODULES:
        if name in _PLANNED:
            raise SandboxError(f"The {name} sandbox is not available yet. Use --sandbox bwrap, which needs Linux.")
        raise UsageError(f"There is no sandbox called {name!r}. Choose one of auto, {', '.join(_MODULES)}.")
    backend: Backend = import_module(f"{__name__}.{_MODULES[name]}").BACKEND
    return backend


def backends() -> list[Backend]:
    return [backend_named(name) for name in _MODULES]


def open_backend(name: str) -> OpenSandbox:
    """What opens sandboxes of that kind. Opening one is the probe: it raises SandboxError if it cannot launch."""
    return backend_named("bwrap" if name == "auto" else name).open


def hiding(open_sandbox: OpenSandbox, paths: Sequence[str]) -> OpenSandbox:
    """The same backend, with these host paths kept out of every sandbox that it opens."""
    for path in paths:
        if not path.startswith("/") or "\0" in path:
            raise UsageError(f"`hide` takes absolute paths, and {path!r} is not one.")
    return lambda spec: open_sandbox(replace(spec, hide=(*spec.hide, *map(Path, paths))))
