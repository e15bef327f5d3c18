"""Run a package manager in a sandbox that holds manifests only: the one place with a network."""

import re
import shutil
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from smolforge.environments.cache import Cache, toolchain
from smolforge.environments.records import Environment, InstallError, Survey
from smolforge.environments.registry import Registry, redact
from smolforge.events import Progress
from smolforge.seams import Emit, Files, Limits, Mount, OpenSandbox, Outcome, SandboxSpec
from smolforge.text import shorten

_NOISE = re.compile(
    r"\s*(Collecting |Downloading |Using cached |Looking in |Processing |Requirement already |Updating |Downloaded "
    r"|\[notice\]|WARNING: Retrying|note: This error originates|npm (notice|warn deprecated)|go: downloading"
    r"|npm (error|ERR!) ?(A complete log.*)?$|.*: (started|finished with status 'done')$|$)"
)
_RESULTS = (
    *("top_level.txt", "RECORD", "go.mod", "go.sum", "Cargo.toml", "Cargo.lock", "package.json", ".package-lock.json"),
    *("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock"),
)


class Project(Struct, frozen=True):
    root: Path
    own: tuple[Mount, ...]
    base: Files
    fresh: bool


@dataclass
class Installer:
    cache: Cache
    root: Path
    open_sandbox: OpenSandbox
    limits: Limits
    allow_hosts: tuple[str, ...]
    emit: Emit
    timeout: float
    reached: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    survey: Survey | None = None  # of the image that commands run on; None: they run the host's programs

    def has(self, program: str) -> bool:
        return program in self.survey.programs if self.survey else bool(shutil.which(program))

    def toolchain(self, *programs: str) -> object:
        """What identifies these programs, for a cache key."""
        return self.survey.image if self.survey else toolchain(*programs)

    def run(self, what: str, command: str, work: Path, registry: Registry, tools: Environment) -> str:
        """Run `command` in `work`, seen at the project's root, for its output. `what` completes "Installing …"."""
        self.emit(Progress(f"Installing {what}"))
        spec = SandboxSpec(
            copy=work,
            root=self.root,
            mounts=tuple({mount.target: mount for mount in (*registry.mounts, *tools.mounts)}.values()),
            # A mirror on the host's loopback is only in reach through the proxy.
            env={"NO_PROXY": "", "no_proxy": "", "NO_COLOR": "1", **registry.env, **tools.env},
            path=tools.path,
            limits=self.limits,
            hosts=tuple(dict.fromkeys((*registry.hosts, *self.allow_hosts))),
            image=self.survey.image if self.survey else "",
            results=_RESULTS,
        )
        with closing(self.open_sandbox(spec)) as sandbox:
            outcome = sandbox.run(command, self.timeout, keep=200_000)
            report = sandbox.report()
        self.reached.update(report.hosts_reached)
        self.refused.update(report.hosts_refused)
        if outcome.exit or outcome.limit:
            raise InstallError(explain(what, outcome, report.hosts_refused, registry.secrets, is_host=not self.survey))
        return redact(outcome.output, registry.secrets)


def explain(
    what: str, outcome: Outcome, refused: tuple[str, ...], secrets: tuple[str, ...] = (), *, is_host: bool
) -> str:
    from smolforge.stacks import missing_system_package

    output = redact(outcome.output, secrets)
    cause = f"it reached the {outcome.limit} limit" if outcome.limit else f"exit status {outcome.exit}"
    lines = [shorten(line, 400) for line in output.splitlines() if not _NOISE.match(line)]
    parts = [f"Could not install {what} ({cause}).", shorten("\n".join(lines), 2400)]
    if refused:
        flags = " ".join(f"--allow-host {host}" for host in refused)
        parts.append(f"Not on the allow-list: {', '.join(refused)}. If you trust that, run again with {flags}.")
    parts.append(missing_system_package(output, is_host=is_host) or "")
    return "\n".join(filter(None, parts))


def listing(names: list[str]) -> str:
    """A few names for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def inside(folder: Path, path: str) -> Path | None:
    """What an install left at that path. Its scripts could have made that a link to any file of the user's."""
    found = folder.resolve() / path
    return folder / path if found.resolve() == found and (found.is_file() or found.is_dir()) else None


def read_result(folder: Path, path: str) -> bytes:
    found = inside(folder, path)
    return found.read_bytes() if found and found.is_file() else b""
