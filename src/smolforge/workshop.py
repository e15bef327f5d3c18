"""Puts a snapshot, its dependencies and a sandbox together: the model's own, or a fresh one for the verifier."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from smolforge.environments import Environment, Environments, InstallError
from smolforge.events import Notice, Rebased, RunStarted, SandboxReport, Settings, Stack
from smolforge.sandboxes import hiding
from smolforge.seams import Emit, Files, Limits, OpenSandbox, Sandbox, SandboxSpec
from smolforge.workspace import Workspace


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
        self._shell = self._open(workspace.copy, self.environment)  # at once: launching is the backend's probe
        self._shell_environment = self.environment
        self._report = self._shell.report()

    @property
    def shell(self) -> Sandbox:
        """The model's sandbox, on the copy. It stays open, so that a server outlives the command that started it."""
        return self._shell

    def visible(self, tree: str) -> Files:
        """The files of a snapshot that the model may see. Whatever goes into a prompt comes from these."""
        return self.workspace.files(tree)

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
        self._shell = self._open(self.workspace.copy, self._shell_environment)
        self._report = self._shell.report()

    @contextmanager
    def fresh(self, stack: Stack | None, tree: str, *, dependencies_of: str | None = None) -> Iterator[Sandbox]:
        """A new sandbox on a clean checkout. Raises InstallError."""
        self.environment = self.environments.prepare(stack, self.workspace.files(dependencies_of or tree))
        with self.workspace.checkout(tree) as folder, closing(self._open(folder, self.environment)) as sandbox:
            self._report = sandbox.report()
            yield sandbox

    def report(self) -> SandboxReport:
        reached, refused = self.environments.hosts_reached, self.environments.hosts_refused
        return msgspec.structs.replace(self._report, hosts_reached=reached, hosts_refused=refused)

    def close(self) -> None:
        self._shell.close()

    def _open(self, folder: Path, environment: Environment) -> Sandbox:
        mounts = {mount.target: mount for mount in (*self.workspace.mounts, *environment.mounts)}
        spec = SandboxSpec(
            folder, self.workspace.root, tuple(mounts.values()), environment.env, environment.path, self._limits
        )
        return self._open_sandbox(spec)
