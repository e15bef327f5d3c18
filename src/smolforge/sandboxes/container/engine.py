"""Finding a container engine that answers, and asking it about images."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from smolforge.seams import SandboxError, UsageError
from smolforge.text import shorten

CHOICE = "SMOLFORGE_CONTAINER_ENGINE"
_PATIENCE = 120
_NAME = re.compile(r"[A-Za-z0-9][\w.:/@-]{0,500}", re.ASCII)


class RefusedError(SandboxError):
    """The engine failed, and the message is what it said."""


@dataclass(frozen=True)
class Image:
    id: str
    env: tuple[str, ...]
    size: int


@dataclass(frozen=True)
class Engine:
    program: str
    is_podman: bool
    is_rootless: bool
    caps_memory: bool
    caps_tasks: bool

    @property
    def name(self) -> str:
        return "Podman" if self.is_podman else "Docker"

    @property
    def untested(self) -> list[str]:
        """What the backend has never been run on, of this engine and this system."""
        found = [] if self.is_podman and not self.is_rootless else ["rootless " * self.is_podman + self.name]
        return found + ["macOS"] * (sys.platform == "darwin")

    def ask(self, *arguments: str, patience: float = _PATIENCE) -> str:
        return _ask(self.program, arguments, patience)

    def image(self, name: str) -> Image | None:
        """The image of that name or id, if the engine has it."""
        if not _NAME.fullmatch(name):
            raise UsageError(f"{shorten(name, 100)!r} is not the name of an image. Give one such as python:3.13.")
        try:
            found = json.loads(self.ask("image", "inspect", name))[0]
        except RefusedError:
            return None
        return Image(found["Id"], tuple((found.get("Config") or {}).get("Env") or ()), found.get("Size") or 0)


def find_engine(program: str = "") -> Engine:
    """The one that is named, else Podman, else Docker."""
    chosen = program or os.environ.get(CHOICE)
    paths = [path for path in map(shutil.which, [chosen] if chosen else ["podman", "docker"]) if path]
    if not paths:
        missing = f"{chosen} is not" if chosen else "neither podman nor docker is"
        raise SandboxError(
            f"The container sandbox needs an engine, and {missing} on PATH. "
            "Install Podman or Docker, for example with `apt install podman`, or use --sandbox auto."
        )
    complaints = []
    for path in paths:
        try:
            return _described(os.path.abspath(path))
        except RefusedError as error:
            complaints.append(f"{os.path.basename(path)}: {error}")
    raise SandboxError(
        f"No container engine answers. {' '.join(complaints)} "
        "Start Docker, or on macOS run `podman machine start`, and check that your user may use it."
    )


@cache
def _described(program: str) -> Engine:
    """Goes by the answer, since `docker` is often Podman under another name."""
    try:
        info: dict[str, Any] = json.loads(_ask(program, ("info", "--format", "{{json .}}"), _PATIENCE))
        if host := info.get("host"):
            is_rootless = bool(host["security"]["rootless"])
            controllers = host.get("cgroupControllers") or ()
            if is_rootless and host.get("cgroupVersion") == "v1":
                controllers = ()
            return Engine(program, True, is_rootless, "memory" in controllers, "pids" in controllers)
        if not info.get("ServerVersion"):
            raise RefusedError(_sentence(" ".join(info.get("ServerErrors") or ["its daemon is not running"])))
        is_rootless = "name=rootless" in (info.get("SecurityOptions") or ())
        return Engine(program, False, is_rootless, bool(info.get("MemoryLimit")), bool(info.get("PidsLimit")))
    except (ValueError, KeyError, AttributeError, TypeError):
        raise RefusedError("It does not answer `info` as Podman or Docker does.") from None


def _ask(program: str, arguments: tuple[str, ...], patience: float) -> str:
    try:
        done = subprocess.run(
            [program, *arguments], cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=patience, check=False
        )
    except subprocess.TimeoutExpired:
        raise RefusedError(f"`{arguments[0]}` did not end within {patience:.0f} seconds.") from None
    except OSError as error:
        raise RefusedError(f"{error.strerror}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        raise RefusedError(_sentence(" ".join(said[-2:]) or f"exit status {done.returncode}"))
    return done.stdout.decode(errors="replace")


def _sentence(text: str) -> str:
    return shorten(text, 600) + "." * (not text.endswith((".", "?")))
