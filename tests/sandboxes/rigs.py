"""The backends that take the contract suite, each with what it needs to run here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pytest
from engines import use_podman


@dataclass(frozen=True)
class Rig:
    backend: str
    fields: Mapping[str, object] = field(default_factory=dict)  # for every SandboxSpec; plain values only
    unproven: tuple[str, ...] = ()  # guarantees that this set-up cannot show, such as a stand-in's isolation
    remote: bool = False  # its processes cannot be seen from this machine


# A function may skip, set variables and use fixtures through `request.getfixturevalue`.
RIGS: dict[str, Callable[[pytest.FixtureRequest], Rig]] = {
    "bwrap": lambda request: Rig("bwrap"),
    "container": lambda request: Rig("container", {"image": use_podman(request)}),
    "none": lambda request: Rig("none"),
}
