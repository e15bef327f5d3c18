"""Puts a snapshot, its dependencies and a sandbox together: the model's own, or a fresh one for the verifier."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from smolforge.environments import Environment, Environments, InstallError
from smolforge.events import Event, Notice, Rebased, RunStarted, SandboxReport, Settings, Stack
from smolforge.sandboxes import hiding
from smolforge.seams import Emit, Files, Limits, Mount, OpenSandbox, Sandbox, SandboxSpec
from smolforge.workspace import Workspace

if TYPE_CHECKING:
    from smolforge.workspace.censor import Censor

_UNHIDDEN = "--read: the copy lacks the hidden files, but a command can read them in the real project"


class Workshop:
    def __init__(
        self,
        workspace: Workspace,
        open_sandbox: OpenSandbox,
        start: RunStarted | Rebased,
        settings: Settings,
        home: Path,
        emit: Emit,
    ) -> None:
        self.workspace = workspace
        self._open_sandbox = open_sandbox = hiding(open_sandbox, settings.hide)
        self._limits = Limits(settings.memory_mb, settings.max_processes, settings.disk_mb)
        self._emit = emit
        self._can_mount = settings.sandbox != "none"
        self._censors: dict[str, Censor] = {}  # the one for the present base
        self.environments = Environments(
            home=home,
            root=workspace.root,
            own=workspace.mounts,
            base=workspace.files(start.base),
            open_sandbox=open_sandbox,
            limits=self._limits,
            allow_hosts=settings.allow_host,
            emit=emit,
            fresh=start.new_project,
        )
        self.environment = Environment()  # the latest in use
        self._shell = self._open_shell(self.environment)  # at once: launching is the backend's probe
        self._shell_environment = self.environment
        self._report = self._shell.report()

    @property
    def shell(self) -> Sandbox:
        """The model's sandbox, on the copy. It stays open, so that a server outlives the command that started it."""
        return self._shell

    def visible(self, tree: str) -> Files:
        """The files of a snapshot that the model may see. Whatever goes into a prompt comes from these."""
        return self.workspace.files(self.workspace.seen(tree))

    def censored(self, text: str) -> str:
        """What a check or an install printed, without the lines of hidden files. They run on the whole project."""
        return censor.text(text) if (censor := self._censor()) else text

    def heard(self, events: Sequence[Event]) -> Sequence[Event]:
        """The log with every check's output censored, to build prompts from."""
        return censor.events(events) if (censor := self._censor()) else events

    def equip(self, stack: Stack | None, tree: str) -> None:
        """Give the model's sandbox the dependencies that this snapshot declares."""
        try:
            self.environment = self.environments.prepare(stack, self.workspace.files(tree))
        except InstallError as error:  # the model may be here to fix just that
            self._emit(Notice(str(error)))
            return
        if self.environment != self._shell_environment:
            self._shell_environment = self.environment
            self.reopen()

    def reopen(self) -> None:
        self._shell.close()
        self._shell = self._open_shell(self._shell_environment)
        self._report = self._shell.report()

    @contextmanager
    def fresh(self, stack: Stack | None, tree: str, *, dependencies_of: str | None = None) -> Iterator[Sandbox]:
        """A new sandbox on a clean checkout. Raises InstallError."""
        self.environment = self.environments.prepare(stack, self.workspace.files(dependencies_of or tree))
        with (
            self.workspace.checkout(tree) as folder,
            closing(self._open(folder, self.workspace.mounts, self.environment)) as sandbox,
        ):
            self._report = sandbox.report()
            yield sandbox

    def report(self) -> SandboxReport:
        reached, refused = self.environments.hosts_reached, self.environments.hosts_refused
        is_unhidden = self.workspace.scope and self.workspace.scope.read and not self._can_mount
        gaps = (*self._report.not_enforced, _UNHIDDEN) if is_unhidden else self._report.not_enforced
        return msgspec.structs.replace(self._report, hosts_reached=reached, hosts_refused=refused, not_enforced=gaps)

    def close(self) -> None:
        self._shell.close()

    def _censor(self) -> "Censor | None":
        if not ((scope := self.workspace.scope) and scope.read):
            return None
        if (base := scope.base) not in self._censors:
            from smolforge.workspace.censor import Censor

            self._censors = {base: Censor(self.workspace.files(base), self.visible(base))}
        return self._censors[base]

    def _open_shell(self, environment: Environment) -> Sandbox:
        return self._open(self.workspace.copy, self.workspace.copy_mounts(sealed=self._can_mount), environment)

    def _open(self, folder: Path, own: Sequence[Mount], environment: Environment) -> Sandbox:
        mounts = {mount.target: mount for mount in (*own, *environment.mounts)}
        spec = SandboxSpec(
            folder, self.workspace.root, tuple(mounts.values()), environment.env, environment.path, self._limits
        )
        return self._open_sandbox(spec)
