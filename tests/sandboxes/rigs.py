"""The backends that take the contract suite, each with what it needs to run here."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pytest
from engines import use_podman
from sandboxes.hosted.services import stand_in

from smolforge.sandboxes.advice import UnavailableError
from smolforge.sandboxes.landlock import kernel_abi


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


def landlock(request, at_most=99):
    """Ubuntu 22.04 has version 1 of Landlock and 24.04 has version 4. A newer kernel can behave as they do."""
    try:
        abi = min(kernel_abi(), at_most)
    except UnavailableError as error:
        pytest.skip(error.reason)
    request.getfixturevalue("monkeypatch").setattr("smolforge.sandboxes.landlock.kernel_abi", lambda: abi)
    return Rig("landlock")


# A function may skip, set variables and use fixtures through `request.getfixturevalue`.
RIGS: dict[str, Callable[[pytest.FixtureRequest], Rig]] = {
    "bwrap": lambda request: Rig("bwrap"),
    "landlock": landlock,
    "landlock-1": lambda request: landlock(request, 1),
    "landlock-4": lambda request: landlock(request, 4),
    "seatbelt": lambda request: Rig("seatbelt") if sys.platform == "darwin" else pytest.skip("it needs macOS"),
    "container": lambda request: Rig("container", {"image": use_podman(request)}),
    "e2b-stand-in": _e2b_stand_in,
    "e2b-service": lambda request: _service("e2b", "E2B_API_KEY"),
    "modal-fake": _modal_fake,
    "modal-service": lambda request: _service("modal", "MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"),
    "none": lambda request: Rig("none"),
}
