"""Puts a snapshot, its dependencies and a sandbox together: the model's own, or a fresh one for the verifier."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from smolforge.environments import Environment, InstallError
from smolforge.events import Event, Notice, Rebased, RunStarted, SandboxReport, Settings, Stack
from smolforge.sandboxes import backend_named, hiding
from smolforge.sandboxes.images import images_for
from smolforge.seams import Emit, Files, Limits, Mount, OpenSandbox, Sandbox, SandboxError, SandboxSpec, UsageError
from smolforge.workspace import Workspace
from smolforge.workspace.mounts import portable

if TYPE_CHECKING:
    from smolforge.environments.images import Layers
    from smolforge.environments.manager import Environments
    from smolforge.workspace.censor import Censor

_UNHIDDEN = "--read: the copy lacks the hidden files, but a command can read them in the real project"
_WOULD_LEAVE = (
    "The checks run on the whole project, so --sandbox {} would have to upload the files that --read hides. "
    "Use a sandbox on this machine, or add --no-check."
)


class Workshop:
    def __init__(
        self,
        workspace: Workspace,
        open_sandbox: OpenSandbox,
        start: RunStarted | Rebased,
        settings: Settings,
        home: Path,
        emit: Emit,
        stack: Stack | None = None,
        history: Callable[[], Sequence[Event]] = tuple,
    ) -> None:
        """On a backend with images, `stack` decides the first one, and `history` holds what was added to it."""
        self.workspace = workspace
        self._open_sandbox = open_sandbox = hiding(open_sandbox, settings.hide)
        self._limits = Limits(settings.memory_mb, settings.max_processes, settings.disk_mb)
        self._emit, self._start, self._settings = emit, start, settings
        # Whatever `auto` picks takes the mounts, and reports those that it cannot make.
        self._can_mount = settings.sandbox == "auto" or backend_named(settings.sandbox).mounts
        self._censors: dict[str, Censor] = {}  # the one for the present base
        self._stack, self._home = stack, home
        self._is_hosted = settings.sandbox != "auto" and backend_named(settings.sandbox).place == "hosted"
        if self._is_hosted and settings.read and not settings.no_check:
            raise UsageError(_WOULD_LEAVE.format(settings.sandbox))
        self.layers: Layers | None = None
        if images := images_for(settings, home, emit):
            from smolforge.environments import images as layered

            base = workspace.files(start.base)
            self.layers = layered.Layers(images, open_sandbox, settings, self._limits, home, base, history, emit)
        self._wanted: tuple[Stack | None, str] | None = None  # what the model's sandbox is to get before its next use
        self.environment = Environment()  # the latest in use
        # Only bubblewrap can be launched on a copy that is still being written. The others look through it first.
        if settings.sandbox not in ("auto", "bwrap") or settings.hide or not shutil.which("bwrap"):
            workspace.finish_copy()
        self._shell = self._open_shell(self.environment)  # at once: launching is the backend's probe
        self._shell_environment, self._is_open = self.environment, True
        self._report = self._shell.report()
        if self._report.backend != "bwrap" and not workspace.is_copied:  # it is installed, but could not launch
            workspace.finish_copy()
            self.reopen()

    @cached_property
    def environments(self) -> "Environments":
        from smolforge.environments.manager import Environments

        return Environments(
            home=self._home,
            root=self.workspace.root,
            own=self._usable(self.workspace.mounts),
            base=self.workspace.files(self._start.base),
            open_sandbox=self._open_sandbox,
            limits=self._limits,
            allow_hosts=self._settings.allow_host,
            emit=self._emit,
            fresh=self._start.new_project,
            survey=self.layers.survey if self.layers else None,
        )

    @property
    def shell(self) -> Sandbox:
        """The model's sandbox, on the copy. It stays open, so that a server outlives the command that started it."""
        self.workspace.finish_copy()
        if self._wanted:
            self.equip(*self._wanted)
        if not self._is_open:  # an interrupt came while it was being replaced
            self.reopen()
        return self._shell

    @property
    def has_own_ports(self) -> bool:
        """Whether sandboxes that run side by side keep clear of each other's ports and temporary files."""
        return backend_named(self._report.backend).own_ports

    def ground(self, stack: Stack | None) -> tuple[str, str]:
        """The backend and the image that a fresh sandbox would have."""
        return self._report.backend, self._image(stack)

    def visible(self, tree: str) -> Files:
        """The files of a snapshot that the model may see. Whatever goes into a prompt comes from these."""
        return self.workspace.files(self.workspace.seen(tree))

    def sendable(self, tree: str) -> str:
        """The snapshot as a sandbox or an install may get it. Hidden files never leave this machine."""
        return self.workspace.seen(tree) if self._is_hosted else tree

    def censored(self, text: str) -> str:
        """What a check or an install printed, without the lines of hidden files. They run on the whole project."""
        return censor.text(text) if (censor := self._censor()) else text

    def heard(self, events: Sequence[Event]) -> Sequence[Event]:
        """The log with every check's output censored, to build prompts from."""
        return censor.events(events) if (censor := self._censor()) else events

    def equip_when_used(self, stack: Stack | None, tree: str) -> None:
        """The model need not wait for dependencies before it has asked for anything, and may never need them."""
        if self.layers or self._start.new_project:  # these builds are long, and are not to cost the run's time
            self.equip(stack, tree)
        else:
            self._stack, self._wanted = stack, (stack, tree)

    def equip(self, stack: Stack | None, tree: str) -> None:
        """Give the model's sandbox the dependencies that this snapshot declares."""
        self._stack, self._wanted = stack, None
        if self.layers:
            self.layers.pin(stack)
        try:
            wanted = self.environment = self.environments.prepare(stack, self.workspace.files(self.sendable(tree)))
        except InstallError as error:  # the model may be here to fix just that
            self._emit(Notice(str(error)))
            wanted = self._shell_environment
        if (wanted, self._image(stack)) != (self._shell_environment, self._shell_image):
            self._is_open, self._shell_environment = False, wanted
            self.reopen()

    def reopen(self) -> None:
        self._is_open = False
        self._shell.close()
        self._shell = self._open_shell(self._shell_environment)
        self._report, self._is_open = self._shell.report(), True

    def make_way(self) -> None:
        """Free the ports and temporary names that the model's processes hold, where another sandbox would meet them."""
        from smolforge.sandboxes.session import Session

        if not self.has_own_ports and isinstance(self._shell, Session):
            with suppress(SandboxError):  # one that has died holds none
                self._shell.end_leftovers()

    @contextmanager
    def fresh(self, stack: Stack | None, tree: str, *, dependencies_of: str | None = None) -> Iterator[Sandbox]:
        """A new sandbox on a clean checkout. Raises InstallError."""
        self.make_way()
        declaring = self.workspace.files(self.sendable(dependencies_of or tree))
        self.environment = self.environments.prepare(stack, declaring)
        own = self.workspace.copy_mounts(sealed=False) if self._is_hosted else self.workspace.mounts
        with (
            self.workspace.checkout(self.sendable(tree)) as folder,
            closing(self._open(folder, own, self.environment, self._image(stack))) as sandbox,
        ):
            self._report = sandbox.report()
            yield sandbox

    def vetted_only(self) -> AbstractContextManager[None]:
        """Meanwhile, fresh sandboxes lack the set-up commands of the model's that the user has not accepted."""
        return self.layers.vetted_only() if self.layers else nullcontext()

    def report(self) -> SandboxReport:
        reached, refused = self.environments.hosts_reached, self.environments.hosts_refused
        if self.layers:
            reached = tuple(sorted({*reached, *self.layers.reached}))
            refused = tuple(sorted({*refused, *self.layers.refused}))
            self._report = replace(self._report, image=self.layers.name(self._stack))
        is_unhidden = self.workspace.scope and self.workspace.scope.read and "reads" in self._report.lacks
        gaps = (*self._report.not_enforced, _UNHIDDEN) if is_unhidden else self._report.not_enforced
        return replace(self._report, hosts_reached=reached, hosts_refused=refused, not_enforced=gaps)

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
        self._shell_image = self._image(self._stack)
        own = self.workspace.copy_mounts(sealed=self._can_mount)
        return self._open(self.workspace.copy, own, environment, self._shell_image)

    def _image(self, stack: Stack | None) -> str:
        return self.layers.image(stack) if self.layers else ""

    def _usable(self, own: Sequence[Mount]) -> Sequence[Mount]:
        return portable(own) if self.layers else own

    def _open(self, folder: Path, own: Sequence[Mount], environment: Environment, image: str) -> Sandbox:
        mounts = {mount.target: mount for mount in (*self._usable(own), *environment.mounts)}
        spec = SandboxSpec(
            folder, self.workspace.root, tuple(mounts.values()), environment.env, environment.path, self._limits
        )
        return self._open_sandbox(replace(spec, image=image, home=self._home))
