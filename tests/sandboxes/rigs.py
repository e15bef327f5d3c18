"""The backends that take the contract suite, each with what it needs to run here."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pytest
from engines import use_podman
from sandboxes.hosted.services import stand_in


@dataclass(frozen=True)
class Rig:
    backend: str
    fields: Mapping[str, object] = field(default_factory=dict)  # for every SandboxSpec; plain values only
    unproven: tuple[str, ...] = ()  # guarantees that this set-up cannot show, such as a stand-in's isolation
    remote: bool = False  # its processes cannot be seen from this machine


def _e2b_stand_in(request: pytest.FixtureRequest) -> Rig:
    stand_in(request, "e2b").skipped_wait = 119  # of the two minutes that a killed smolforge's machine lives on
    return Rig("e2b")


def _modal_fake(request: pytest.FixtureRequest) -> Rig:
    stand_in(request, "modal")
    return Rig("modal", remote=True)  # the fake does not reach into another process


def _service(backend: str, *keys: str) -> Rig:
    if not all(map(os.environ.get, keys)):
        pytest.skip(f"set {' and '.join(keys)} to test against the service, which bills for it")
    return Rig(backend, remote=True)


# A function may skip, set variables and use fixtures through `request.getfixturevalue`.
RIGS: dict[str, Callable[[pytest.FixtureRequest], Rig]] = {
    "bwrap": lambda request: Rig("bwrap"),
    "container": lambda request: Rig("container", {"image": use_podman(request)}),
    "e2b-stand-in": _e2b_stand_in,
    "e2b-service": lambda request: _service("e2b", "E2B_API_KEY"),
    "modal-fake": _modal_fake,
    "modal-service": lambda request: _service("modal", "MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"),
    "none": lambda request: Rig("none"),
}
