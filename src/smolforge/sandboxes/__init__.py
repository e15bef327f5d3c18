"""The sandbox backends, chosen by name."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from smolforge.sandboxes.guarantees import Backend
from smolforge.seams import OpenSandbox, Sandbox, SandboxSpec, UsageError

# Each module has a BACKEND, and is imported when first needed.
_MODULES = {
    "bwrap": "bwrap",
    "landlock": "landlock",
    "seatbelt": "seatbelt",
    "container": "container",
    "e2b": "hosted.e2b",
    "modal": "hosted.modal",
    "none": "unconfined",
}
_AUTO = ("seatbelt",) if sys.platform == "darwin" else ("bwrap", "landlock")  # the strongest first


def backend_named(name: str) -> Backend:
    if name not in _MODULES:
        raise UsageError(f"There is no sandbox called {name!r}. Choose one of auto, {', '.join(_MODULES)}.")
    backend: Backend = import_module(f"{__name__}.{_MODULES[name]}").BACKEND
    return backend


def backends() -> list[Backend]:
    return [backend_named(name) for name in _MODULES]


def require(name: str) -> None:
    """Raises SandboxError if that backend lacks a program, an extra or a key. It launches nothing."""
    if name != "auto":
        backend_named(name).require()


def open_backend(name: str) -> OpenSandbox:
    """What opens sandboxes of that kind. Opening one is the probe: it raises SandboxError if it cannot launch."""
    return _Auto() if name == "auto" else backend_named(name).open


class _Auto:
    """Keeps to the first backend that launches, so that no run changes its sandbox midway."""

    def __init__(self) -> None:
        self._names: Sequence[str] = _AUTO
        self._passed_over: list[str] = []

    def __call__(self, spec: SandboxSpec) -> Sandbox:
        from smolforge.sandboxes.advice import UnavailableError, none_of
        from smolforge.sandboxes.session import Session

        failures: dict[str, UnavailableError] = {}
        for name in self._names:
            try:
                sandbox = backend_named(name).open(spec)
            except UnavailableError as failure:
                failures[name] = failure
                continue
            self._names = (name,)
            self._passed_over += [f"{other}: {failure.reason}" for other, failure in failures.items()]
            if isinstance(sandbox, Session):
                sandbox.chosen_over(self._passed_over)
            return sandbox
        raise none_of(list(failures.values()))


def hiding(open_sandbox: OpenSandbox, paths: Sequence[str]) -> OpenSandbox:
    """The same backend, with these host paths kept out of every sandbox that it opens."""
    for path in paths:
        if not path.startswith("/") or "\0" in path:
            raise UsageError(f"`hide` takes absolute paths, and {path!r} is not one.")
    return lambda spec: open_sandbox(replace(spec, hide=(*spec.hide, *map(Path, paths))))
