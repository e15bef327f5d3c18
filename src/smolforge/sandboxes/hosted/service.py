"""What an adapter provides for a service that rents out machines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Protocol

from smolforge.sandboxes.allowlist import AllowList
from smolforge.seams import Limits, SandboxError

TIME_TO_LIVE = 120  # seconds after which a machine ends by itself, unless it is renewed
_OWN_MEMORY_MB = 512  # for the system and the relay, so that the guest's limit is the one that a command meets
CAVEATS = {
    "network": "held by the service",
    "memory": "by sampling, below the machine's own size",
    "disk": "the total is held by sampling only",
    "lifetime": "if smolforge is killed, the machine ends within two minutes",
}


class GoneError(SandboxError):
    """The machine no longer exists, or the connection to it is lost."""

    def __init__(self, service: str, reason: str) -> None:
        super().__init__(
            f"The {service} sandbox is gone: {reason.rstrip('.')}. The copy has every change up to the last finished "
            "command. Check your connection and your plan's limit on a sandbox's age."
        )


class NoImageError(SandboxError):
    """The service does not have that image, or no longer."""


@dataclass(frozen=True)
class Address:
    """Where a server in the sandbox answers. Only requests that carry the headers are let in."""

    url: str
    headers: Mapping[str, str] = field(repr=False)


class Machine(Protocol):
    """Every method raises SandboxError."""

    def start(self, script: str) -> Iterator[bytes]:
        """Run a shell script as root with no time limit, and give its output as it comes."""

    def send(self, data: bytes) -> None:
        """Add to that script's input."""

    def renew(self) -> None:
        """Let it live for TIME_TO_LIVE from now."""

    def address(self, port: int) -> Address: ...

    def save(self, name: str) -> str:
        """An image of its file system."""

    def kill(self) -> None: ...


class Service(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def before_setup(self) -> str:
        """Shell commands that make the system's package manager work under this service's network rules."""

    def rent(self, image: str, memory_mb: int, hosts: Sequence[str]) -> Machine:
        """A machine that reaches only these names and addresses. A name may start with `*.`."""


def require(package: str) -> None:
    if find_spec(package) is None:
        raise SandboxError(
            f"--sandbox {package} needs the `{package}` extra. Run `pip install '.[{package}]'` in smolforge's folder."
        )


def machine_memory(limits: Limits) -> int:
    return -(-(limits.memory_mb + _OWN_MEMORY_MB) // 512) * 512


def host_names(entries: Sequence[str]) -> list[str]:
    """An allow-list without its ports, which the services do not filter by."""
    return list(dict.fromkeys("*" * rule.wildcard + rule.host for rule in AllowList(entries).rules))
