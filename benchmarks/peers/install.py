"""Installs the agents into a scratch folder, where all but smolforge are kept for the next time."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .agents import Agent
from .trial import BenchError

ROOT = Path(__file__).parents[2]
NODE = 24


def install(agent: Agent, scratch: Path) -> Path:
    """The folder that holds the agent and its dependencies. Nothing of the agent's is run."""
    if agent.source == "checkout":
        folder = scratch / agent.name
        _pip(folder, "--exact", "--reinstall-package", agent.package, "--constraint", ROOT / "constraints.txt", ROOT)
        return folder
    folder = scratch / f"{agent.name}-{agent.version}"
    if agent.source == "pypi":
        return _once(folder, lambda: _pip(folder, f"{agent.package}=={agent.version}"))
    env = os.environ | {"PATH": f"{node(scratch)}{os.pathsep}{os.environ['PATH']}"}
    npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]
    return _once(folder, lambda: call(*npm, folder, f"{agent.package}@{agent.version}", env=env))


def program(agent: Agent, folder: Path) -> Path:
    return folder / ("node_modules/.bin" if agent.source == "npm" else "bin") / agent.name


def node(scratch: Path) -> Path:
    """The folder of a `node` that is new enough."""
    if (own := shutil.which("node")) and int(call(own, "--version").lstrip("v").partition(".")[0]) >= NODE:
        return Path(own).parent
    folder = scratch / f"node-{NODE}"
    create = ["micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]
    if not folder.exists() and not shutil.which("micromamba"):
        raise BenchError(f"Codex and Pi are run on Node {NODE} or later. Install that, or micromamba to fetch it.")
    return _once(folder, lambda: call(*create, folder, f"nodejs={NODE}")) / "bin"


def project_environment(scratch: Path) -> Path:
    """A virtual environment with pytest, as the project's developer would have."""
    folder = scratch / "pytest"
    return _once(folder, lambda: _pip(folder, "--constraint", ROOT / "constraints.txt", "pytest"))


def size(folder: Path, *, bytecode: bool = True) -> int:
    """Bytes on disk, as `du` counts them: links are not followed, and a file with two names counts once."""
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    entries = (path.lstat() for path in paths if bytecode or "__pycache__" not in path.parts)
    return 512 * sum({entry.st_ino: entry.st_blocks for entry in entries}.values())


def call(*command: str | Path, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise BenchError(f"{command[0]} is not installed.") from None
    if done.returncode:
        raise BenchError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout.strip()


def _pip(folder: Path, *arguments: str | Path) -> None:
    uv = [sys.executable, "-m", "uv"]
    if not (folder / "bin/python").exists():
        call(*uv, "venv", "--clear", "--python", sys.executable, folder)
    call(*uv, "pip", "install", "--compile-bytecode", "--python", folder, *arguments)


def _once(folder: Path, make: Callable[[], object]) -> Path:
    """An install that was cut short is started again."""
    if not (ready := folder / ".ready").exists():
        print(f"Installing {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        make()
        ready.touch()
    return folder
