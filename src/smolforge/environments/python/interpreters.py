"""Find Python interpreters, and read what an environment holds without starting it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from smolforge.environments.records import InstallError, Survey
from smolforge.environments.registry import read_setting, readable
from smolforge.seams import Mount

_PROBE = """
import json, os, site, sys
sites = site.getsitepackages() + ([site.getusersitepackages()] if sys.prefix == sys.base_prefix else [])
print(json.dumps([sys.executable, "%d.%d.%d" % sys.version_info[:3], sys.prefix, sys.base_prefix, sites]))
"""


@dataclass(frozen=True)
class Distribution:
    version: str
    folder: Path  # of its metadata, on the host


@dataclass(frozen=True)
class Interpreter:
    """A Python with its packages. Paths are as a sandbox sees them."""

    executable: Path
    version: str
    prefix: Path
    base_prefix: Path
    sites: tuple[Path, ...]
    mounts: tuple[Mount, ...]
    image: str = ""  # the one that it comes from
    listed: tuple[str, ...] | None = None  # its metadata folders, if they are in the image and not on the host

    def on_host(self, path: Path) -> Path:
        mount = next((mount for mount in self.mounts if path.is_relative_to(mount.target)), None)
        return mount.source / path.relative_to(mount.target) if mount else path

    @cached_property
    def installed(self) -> dict[str, Distribution]:
        found: dict[str, Distribution] = {}
        on_host = (folder for site in map(self.on_host, self.sites) for folder in sorted(site.glob("*.*-info")))
        for folder in on_host if self.listed is None else map(Path, self.listed):
            name, _, rest = folder.stem.partition("-")
            place = folder if self.listed is None else Path(os.devnull)
            found.setdefault(canonicalize_name(name), Distribution(rest.partition("-")[0], place))
        return found

    def applies(self, requirement: Requirement) -> bool:
        short = ".".join(self.version.split(".")[:2])
        values = {"python_version": short, "python_full_version": self.version, "extra": ""}
        try:
            return not requirement.marker or requirement.marker.evaluate(values)
        except (ValueError, KeyError) as error:
            raise InstallError(f"The marker in `{requirement}` makes no sense ({error}). Correct it.") from error

    def has(self, requirement: Requirement) -> bool:
        found = self.installed.get(canonicalize_name(requirement.name))
        try:
            return found is not None and (
                not requirement.specifier or requirement.specifier.contains(found.version, True)
            )
        except ValueError:
            return False

    def links_to(self, root: Path) -> bool:
        """Whether an editable install points into the project."""
        if self.listed is not None:
            return False
        # A virtualenv in the project names paths below the root too, so those do not count.
        mention = re.compile(rf"(?!{re.escape(str(self.prefix))}\b){re.escape(str(root))}(?![\w.-])")
        sites = [self.on_host(site) for site in self.sites]
        links = (path for site in sites for glob in ("*.pth", "_*editable*.py") for path in site.glob(glob))
        return any(mention.search(read_setting(path)) for path in links)


def read_environment(source: Path, target: Path) -> Interpreter | None:
    """The virtualenv or conda environment in `source`, if it is one and its interpreter still exists."""
    config = dict(re.findall(r"(?m)^(\S+)\s*=\s*(.*\S)", read_setting(source / "pyvenv.cfg")))
    python = source / "bin" / "python"
    sites = sorted({site.resolve() for site in source.glob("lib/p*3*/site-packages")})
    if not sites or not python.exists():
        return None
    library = sites[-1].relative_to(source.resolve()) if sites[-1].is_relative_to(source.resolve()) else None
    stated = config.get("version") or config.get("version_info") or sites[-1].parent.name
    version = re.search(r"3\.\d+(\.\d+)?", stated)
    if not version or not library:
        return None
    base = Path(config["home"]).parent if "home" in config else target
    seen = [target / library]
    if config.get("include-system-site-packages") == "true":
        shared = (base / library, base / "local" / library.parent / "dist-packages", base / "lib/python3/dist-packages")
        seen += [site for site in shared if site.is_dir()]
    mounts = (Mount(source, target), *_toolchain(base, python.resolve().parent.parent, outside=(source, target)))
    return Interpreter(target / "bin" / "python", version[0], target, base, tuple(seen), mounts)


def _toolchain(*folders: Path, outside: tuple[Path, ...] = ()) -> tuple[Mount, ...]:
    """Mounts for what a sandbox does not have from the system."""
    return readable(f for f in folders if not any(f.is_relative_to(known) for known in (Path("/usr"), *outside)))


class Interpreters:
    """The machine's interpreters, each started at most once to ask what it is."""

    def __init__(self) -> None:
        self._probed: dict[str, Interpreter | None] = {}

    def on_path(self) -> Interpreter | None:
        found = shutil.which("python3") or shutil.which("python")
        return self._probe(found) if found else None

    def choose(self, requires: str, preferred: str) -> Interpreter:
        """The first one that meets `requires`, and if possible has the `preferred` minor version."""
        fitting, seen = [], set()
        for interpreter in filter(None, map(self._probe, _candidates(preferred))):
            seen.add(interpreter.version)
            if SpecifierSet(requires).contains(interpreter.version):
                if not preferred or interpreter.version.startswith(f"{preferred}."):
                    return interpreter
                fitting.append(interpreter)
        if fitting:
            return fitting[0]
        raise InstallError(
            f"The project needs Python {requires}, and this machine has {', '.join(sorted(seen))}. "
            "Install a fitting one (for example with `uv python install`), or change requires-python."
        )

    def _probe(self, executable: str) -> Interpreter | None:
        if executable not in self._probed:
            self._probed[executable] = _ask(executable)
        return self._probed[executable]


class ImageInterpreters:
    """The one interpreter of an image."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def on_path(self) -> Interpreter:
        found = self._survey
        places = Path(found.prefix), Path(found.base_prefix), tuple(map(Path, found.sites))
        return Interpreter(Path(found.python), found.version, *places, (), found.image, found.distributions)

    def choose(self, requires: str, preferred: str) -> Interpreter:
        found, base = self._survey, Path(self._survey.base_prefix)
        if not SpecifierSet(requires).contains(found.version):
            raise InstallError(
                f"The project needs Python {requires}, and the image has {found.version}. "
                "Name a fitting one with --image, or change requires-python."
            )
        return Interpreter(Path(found.base_python), found.version, base, base, (), (), found.image, ())


def _candidates(preferred: str) -> Iterator[str]:
    # A version manager's shim is slow to start, and what it leads to is found below anyway.
    default = shutil.which("python3")
    yield from [default, sys.executable] if default and Path(default).parent.name != "shims" else [sys.executable]
    home = Path.home()
    managed = (
        Path(os.environ.get("PYENV_ROOT") or home / ".pyenv") / "versions",
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python"),
    )
    folders = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder) and Path(folder).name != "shims"]
    folders += [found for parent in managed for found in sorted(parent.glob("*/bin"), reverse=True)]
    named = [path for folder in folders for path in folder.glob("python3.*") if path.suffix[1:].isdigit()]
    yield from map(str, sorted(named, key=lambda path: (path.name != f"python{preferred}", -int(path.suffix[1:]))))


def _ask(executable: str) -> Interpreter | None:
    try:
        # Isolated and away from the project, so that no file of the project's is imported on the host.
        answer = subprocess.run(
            [executable, "-I", "-c", _PROBE], cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
        path, version, prefix, base, sites = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return None
    found = tuple(Path(site) for site in sites if os.path.isdir(site))
    mounts = _toolchain(Path(prefix), Path(base), Path(path).resolve().parent.parent)
    mounts += _toolchain(*found, outside=tuple(mount.target for mount in mounts))
    return Interpreter(Path(path), version, Path(prefix), Path(base), found, mounts)


def bare(interpreter: Interpreter) -> Interpreter:
    """The installation behind an interpreter, without any packages."""
    if interpreter.image:
        return replace(interpreter, sites=(), listed=())
    base = interpreter.base_prefix
    named = base / "bin" / f"python{'.'.join(interpreter.version.split('.')[:2])}"
    executable = (named if named.exists() else interpreter.executable).resolve()
    return Interpreter(executable, interpreter.version, base, base, (), _toolchain(base, executable.parent.parent))
