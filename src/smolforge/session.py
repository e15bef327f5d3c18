"""A run that is open for work. This is the one place where a model and a sandbox are chosen."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from smolforge import config, intent, runs
from smolforge.events import (
    ChecksChosen,
    Continued,
    Event,
    Mode,
    Notice,
    PlanAdopted,
    PlanAsked,
    PlanProposed,
    Rebased,
    Rewound,
    RunEnded,
    RunStarted,
    Settings,
    Snapshot,
    Told,
    footing_of,
    last,
    planning_of,
    settings_of,
    tree_of,
)
from smolforge.loop import close_open_calls
from smolforge.models import check_model, default_model, open_model
from smolforge.models.codec import Codec
from smolforge.prompts import prompt
from smolforge.runs import OpenRun
from smolforge.sandboxes import open_backend
from smolforge.sandboxes.meanwhile import during_launch
from smolforge.seams import Ask, Emit, Inbox, Log, Model, OpenSandbox, UsageError
from smolforge.services import Services
from smolforge.store import RunLog, Store
from smolforge.text import shorten
from smolforge.workshop import Workshop
from smolforge.workspace import Workspace

if TYPE_CHECKING:
    from smolforge.attempts import Team
    from smolforge.solve import Solver

FIXED = (
    *("check", "no_check", "stack", "stacks", "strategy", "attempts", "tool_calls", "tests_first", "include"),
    *("read", "write", "no_shell", "minimal"),
)


class Session:
    """Whatever it opens is closed with `stack`."""

    def __init__(
        self,
        stack: ExitStack,
        run: OpenRun,
        footing: RunStarted | Rebased,
        settings: Settings,
        ask: Ask | None = None,
        inbox: Inbox = tuple,
        checks: ChecksChosen | None = None,
    ) -> None:
        self.run, self.log, self.settings = run, run.log, settings
        self._ask, self._inbox, self._home = ask, inbox, config.home()
        backend = open_backend(settings.sandbox)

        def workshop(workspace: Workspace, open_sandbox: OpenSandbox, log: Log) -> Workshop:
            chosen = last(log.events, ChecksChosen) or checks
            kind = chosen.stack if chosen else None
            return Workshop(workspace, open_sandbox, footing, settings, self._home, log.emit, kind, lambda: log.events)

        stack.callback(self._free_the_copy)
        self.workshop = stack.enter_context(closing(workshop(run.workspace, backend, run.log)))
        self._backend, self._open_workshop = backend, workshop
        self._models = stack.enter_context(ExitStack())
        self.solver = self._solver()

    @classmethod
    def start(
        cls,
        stack: ExitStack,
        request: str,
        root: Path,
        settings: Settings,
        show: Emit,
        *,
        mode: Mode = "task",
        ask: Ask | None = None,
        plan: str | None = None,
        plan_first: bool = False,
        name: str = "",
        inbox: Inbox = tuple,
    ) -> "Session":
        """The run exists only once nothing stands in its way, so a usage error leaves nothing behind."""
        check_planning(plan, plan_first)
        store = stack.enter_context(closing(Store(config.home())))
        name = name or runs.new_id()
        with ExitStack() as on_failure:
            on_failure.callback(shutil.rmtree, runs.folder(name), ignore_errors=True)
            stack.enter_context(runs.held(name))
            planning = [_adopted(store, root, plan, name)] if plan else []
            workspace = stack.enter_context(closing(copy(root, runs.folder(name), settings, wait=False)))
            on_failure.callback(workspace.close)  # or the copy would be written while it is deleted
            run = OpenRun(RunLog(store, name, show), workspace, store)
            start, checks = opening(run, request, settings, mode)
            with during_launch(_load_the_rest):
                session = cls(stack, run, start, settings, ask, inbox, checks)
            on_failure.pop_all()
        session.log.emit_all(start, checks, *planning, *[PlanAsked()] * plan_first)
        return session

    @classmethod
    def take_up(
        cls, stack: ExitStack, name: str, options: Mapping[str, object], show: Emit, ask: Ask | None = None
    ) -> "Session":
        run = stack.enter_context(runs.opened(name, show))
        return cls.reopen(stack, run, settings_after(runs.kept(run), run.workspace.root, options, show), ask)

    @classmethod
    def reopen(
        cls, stack: ExitStack, run: OpenRun, settings: Settings, ask: Ask | None, inbox: Inbox = tuple, tree: str = ""
    ) -> "Session":
        """`tree` is the state of a copy that is gone, if that was ahead of the log."""
        events, is_gone = runs.kept(run), not run.workspace.copy.exists()
        run.workspace.narrow(settings, run.log)
        # After a kill the copy is ahead of the log, and is the better record of the work.
        if last(events, RunEnded, after=(Continued,)) or is_gone:
            run.workspace.restore(tree or tree_of(events))
        session = cls(stack, run, footing_of(events), settings, ask, inbox)
        session.solver.settle()
        return session

    def go_on(self, feedback: str = "") -> None:
        """Have the model go on. For a plan that awaits approval, feedback asks for another and silence approves."""
        check_model(self.settings.model, self.settings.base_url)
        events, news = self.log.events, list[Event]()
        if isinstance(planning := planning_of(events), PlanProposed) and last(events, RunEnded, after=(PlanProposed,)):
            news = [PlanAsked() if feedback else self.adopt(planning.plan.name)]
        elif isinstance(planning, PlanAdopted):  # another run may have taken it over meanwhile
            from smolforge import plans

            plans.take_up(self.run.store, str(self.run.workspace.root), planning.name, self.log.run)
        self.log.emit_all(Continued(self.settings, feedback), *news)
        self.solver.solve()

    def adopt(self, plan: str) -> Event:
        return _adopted(self.run.store, self.run.workspace.root, plan, self.log.run)

    def verify(self) -> None:
        self.log.emit(Continued(self.settings))
        self.solver.verify()

    def rewind(self, tree: str, *then: Event, undoes: int | None = None, checkpoint: int | None = None) -> None:
        """Take the work back to this state, and judge it."""
        from smolforge import plans

        close_open_calls(self.log)
        self.solver.referee.snapshot()
        tree = self.run.workspace.confine(tree)
        paths = [file.path for file in self.run.workspace.changes(tree_of(self.log.events), tree)]
        self.run.workspace.restore(tree)
        told = Told(prompt("rewound", paths=shorten(", ".join(paths), 1000)))
        self.log.emit_all(Continued(self.settings), *then, Rewound(tree, undoes, checkpoint), Snapshot(tree), told)
        self.log.emit_all(*plans.news(self.run.store, str(self.run.workspace.root), self.log.events))
        self.solver.verify()

    def switch(self, settings: Settings) -> None:
        """Go on with another model, in the same sandbox."""
        self._models.close()
        self.settings = settings
        self.solver = self._solver()

    def _solver(self) -> "Solver":
        from smolforge.solve import Solver

        settings, root = self.settings, self.run.workspace.root

        def model(name: str | None, base_url: str | None, window: int | None, native: bool) -> Model:
            opened = open_model(name, base_url=base_url, window=window, home=self._home, emit=self.log.emit)
            return self._models.enter_context(closing(Codec(opened, native=native)))

        def main() -> Model:
            return model(settings.model, settings.base_url, settings.context_window, settings.tool_calls == "native")

        @cache
        def writer() -> Model:
            return model(settings.writer_model, settings.writer_base_url, None, False)

        services = Services(
            self._home,
            self.run.store,
            writer,
            cache(lambda: config.extensions(root, settings, self.log.emit)),
            self._ask,
            config.user_file().parent,
            self._inbox,
        )
        return self._models.enter_context(closing(Solver(self.log, self.workshop, main, services, self._team())))

    def _team(self) -> "Team | None":
        if (self.settings.attempts or 1) == 1:
            return None
        from smolforge.attempts import Team

        return Team(self.log, self.run.workspace, self._backend, self._open_workshop)

    def _free_the_copy(self) -> None:
        if last(self.log.events, RunEnded, after=(Continued,)):
            self.run.workspace.discard_copy()


def _load_the_rest() -> None:
    for name in ("solve", "models.transport"):
        import_module(f"smolforge.{name}")


def _adopted(store: Store, root: Path, plan: str, run: str) -> Event:
    from smolforge import plans

    return plans.adopt(store, str(root), plan, run)


def check_planning(plan: str | None, plan_first: bool) -> None:
    if plan and plan_first:
        raise UsageError("Choose one of --plan and --plan-first.")


def opening(run: OpenRun, request: str, settings: Settings, mode: Mode) -> tuple[RunStarted, ChecksChosen]:
    """Narrow a new run's copy, and give its first events."""
    workspace, base = run.workspace, run.workspace.base
    workspace.narrow(settings, run.log)
    is_new = intent.is_new(workspace.files(base), settings)
    start = RunStarted(run.log.run, request, str(workspace.root), settings, base, is_new, workspace.left_out, mode)
    return start, checks_for(workspace, start, settings, request, mode)


def settings_after(events: Sequence[Event], root: Path, options: Mapping[str, object], show: Emit) -> Settings:
    """The settings of a run that is taken up again with these options."""
    if fixed := [key for key in FIXED if options.get(key) not in (None, ())]:
        flag = fixed[0].replace("_", "-")
        raise UsageError(f"--{flag} is fixed when a run starts. Start a new run to change it.")
    before = settings_of(events)
    settings = config.resumed(root, before, options, show)
    allowed = tuple(dict.fromkeys((*before.allow_test_changes, *settings.allow_test_changes)))
    return replace(settings, allow_test_changes=allowed)


def settings_for(root: Path, options: Mapping[str, object], show: Emit) -> Settings:
    return with_defaults(config.for_project(root, options, show), show)


def with_defaults(settings: Settings, show: Emit) -> Settings:
    """Small local models get more guidance, and no native tool calls."""
    if not (settings.model or settings.base_url) and (found := default_model()):
        model, variable = found
        show(Notice(f"Using {model}, because {variable} is set. --model local uses the built-in model."))
        settings = replace(settings, model=model)
    check_model(settings.model, settings.base_url)
    if settings.writer_model or settings.writer_base_url:
        check_model(settings.writer_model, settings.writer_base_url)
    if settings.web_search:
        from smolforge.tools.web.search import service

        service(settings.web_search)
    if settings.minimal and (settings.no_shell or settings.strategy not in (None, "free")):
        raise UsageError("--minimal is one shell tool under the free strategy. Drop it, or --no-shell and --strategy.")
    is_local = (settings.model or "local").partition(":")[0] == "local"
    return replace(
        settings,
        strategy=settings.strategy or ("guided" if is_local and not settings.minimal else "free"),
        tool_calls=settings.tool_calls or ("text" if is_local else "native"),
    )


def checks_for(
    workspace: Workspace, footing: RunStarted | Rebased, settings: Settings, request: str, mode: Mode
) -> ChecksChosen:
    """A new project's stack is read from its request, unless the model is left to lay it out."""
    is_scaffolded = footing.new_project and not settings.minimal and (mode == "task" or settings.strategy != "free")
    return intent.choose_checks(workspace.files(footing.base), settings, new_request=request if is_scaffolded else None)


def copy(root: Path, state: Path, settings: Settings, *, wait: bool = True) -> Workspace:
    earlier, max_mb = partial(runs.latest_folder, root), settings.max_project_mb
    return Workspace.create(root, state, include=settings.include, max_mb=max_mb, earlier=earlier, wait=wait)
