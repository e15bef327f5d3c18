"""What to tell someone on whose machine a sandbox cannot launch."""

import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from smolforge.seams import SandboxError

_INSTALL = {
    "debian": "sudo apt install bubblewrap",
    "ubuntu": "sudo apt install bubblewrap",
    "fedora": "sudo dnf install bubblewrap",
    "rhel": "sudo dnf install bubblewrap",
    "arch": "sudo pacman -S bubblewrap",
    "suse": "sudo zypper install bubblewrap",
    "alpine": "sudo apk add bubblewrap",
    "nixos": "nix-env -iA nixos.bubblewrap",
}
_LAST_RESORT = """\
With Podman or Docker, use --sandbox container.
On a machine that you can throw away, --sandbox none runs commands without any confinement."""
_APPARMOR = """\
AppArmor restricts user namespaces here, as on Ubuntu 24.04. To allow them for bwrap alone:
  echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_CONTAINER = """\
Docker forbids namespaces by default. To allow them, start the container with:
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"""
_GENERAL = """\
bubblewrap needs version 0.6 or later, and user namespaces: `sysctl user.max_user_namespaces` must be above 0, and
`sysctl kernel.unprivileged_userns_clone`, where it exists, must be 1."""


class UnavailableError(SandboxError):
    """This machine cannot launch that backend, whatever the project."""

    def __init__(self, reason: str, *remedies: str) -> None:
        super().__init__("\n".join((f"No sandbox: {reason}.", *remedies, _LAST_RESORT)))
        self.reason = reason
        self.remedies = remedies


def none_of(failures: Sequence[UnavailableError]) -> UnavailableError:
    remedies = (remedy for failure in failures for remedy in failure.remedies)
    return UnavailableError(", and ".join(failure.reason for failure in failures), *remedies)


def missing() -> UnavailableError:
    if sys.platform != "linux":
        return UnavailableError("bubblewrap needs Linux")
    command = next((_INSTALL[name] for name in _distributions() if name in _INSTALL), None)
    how = f"Install bubblewrap with `{command}`." if command else "Install your distribution's bubblewrap package."
    return UnavailableError("bubblewrap (bwrap) is not on PATH", how)


def failed(reason: str) -> UnavailableError:
    hints = [_APPARMOR] * _apparmor_restricts() + [_CONTAINER] * _in_container() + [_GENERAL]
    return UnavailableError(f"bubblewrap failed to launch ({reason})", *hints)


def _distributions() -> list[str]:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return []
    return [release["ID"], *release.get("ID_LIKE", "").split()]


def _apparmor_restricts() -> bool:
    try:
        return Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").read_text().strip() == "1"
    except OSError:
        return False


def _in_container() -> bool:
    return os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
