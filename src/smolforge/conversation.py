"""A run that stays open between the user's messages, with its model and its sandbox."""

import dataclasses
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from smolforge import config, decisions, intent, runs, session
from smolforge.catching_up import catch_up
from smolforge.compaction.sizes import prompt_tokens
from smolforge.context import conversation, opening
from smolforge.events import (
    Applied,
    ChecksChosen,
    Compacted,
    Continued,
    Event,
    PlanAsked,
    PlanClosed,
    Replied,
    Rewound,
    RunEnded,
    RunStarted,
    Snapshot,
    Stage,
    Undone,
    Usage,
    base_of,
    delivered_of,
    footing_of,
    last,
    planning_of,
    spent,
    start_of,
    tree_of,
)
from smolforge.extensions import Extensions, McpServer
from smolforge.loop import close_open_calls
from smolforge.result import Review
from smolforge.review import review
from smolforge.seams import Ask, Emit, Prompt, ProviderError, SandboxError, Stop, UsageError
from smolforge.session import Session
from smolforge.strategies.talk import kind_of


@dataclass(frozen=True)
class Status:
    model: str
    tokens: int  # that the conversation takes up now
    window: int | None
    usage: Usage  # of the whole conversation
    pending: int  # files whose change is not applied


class Conversation:
    """A new one is stored from its first message on. `run` names a stored run to go on with instead.

    `servers` join those of the settings files, and replace any of the same name.
    """

    def __init__(
        self,
        folder: runs.Folder,
        options: Mapping[str, object],
        show: Emit,
        ask: Ask | None,
        run: str | None = None,
        servers: Sequence[McpServer] = (),
    ) -> None:
        self._show, self._ask, self._stack = show, ask, ExitStack()
        self._servers, self._reserved = servers, ""
        self._session: Session | None = None
        self._chosen = {name: options.get(name) for name in ("strategy", "tool_calls")}
        if run:
            with ExitStack() as stack:
                self._session = Session.take_up(stack, run, options, show, ask)
                self._stack = stack.pop_all()
            self._add_servers()
        self.root = self._session.run.workspace.root if self._session else runs.project(folder)
        self._settings = self._session.settings if self._session else session.settings_for(self.root, options, show)

    @property
    def run(self) -> str:
        return self._session.log.run if self._session else ""

    @property
    def events(self) -> Sequence[Event]:
        return self._session.log.events if self._session else ()

    @property
    def session(self) -> Session:
        if self._session is None:
            raise UsageError("Nothing has been said yet, so there is no work to act on.")
        return self._session

    def reserve(self, name: str = "") -> str:
        """The id that the run will have, for whoever must name it before its first message."""
        self._reserved = name or runs.new_id()
        return self._reserved

    def say(self, text: str, *, plan_first: bool = False, plan: str | None = None) -> Review:
        """One turn. With `plan_first` it ends in a proposal; with `plan` it carries that plan out."""
        text = intent.clean_request(text)
        if self._session is None:
            if self._reserved:
                with suppress(OSError):  # a start that failed took the folder with it
                    runs.folder(self._reserved).mkdir(mode=0o700)
                    (runs.folder(self._reserved) / runs.MARKER).touch()
            with ExitStack() as stack:
                self._session = Session.start(
                    stack,
                    text,
                    self.root,
                    self._settings,
                    self._show,
                    mode="chat",
                    ask=self._ask,
                    plan=plan,
                    plan_first=plan_first,
                    name=self._reserved,
                )
                self._stack = stack.pop_all()
            self._add_servers()
            return self._turn(self.session.solver.solve)
        steering = planning_of(self.events)
        news = [self.session.adopt(plan)] if plan else [PlanClosed()] if steering else []
        self._open_turn(text, *([PlanAsked()] if plan_first else news))
        return self._turn(self.session.solver.solve)

    def resume(self) -> Review:
        """Go on with a turn that was stopped, or approve the proposed plan."""
        self._open_turn("")
        return self._turn(self.session.go_on)

    def verify(self) -> Review:
        self._open_turn("")
        return self._turn(self.session.solver.verify)

    def review(self) -> Review:
        return review(self.run, self.events, self.session.run.workspace)

    def diff(self) -> str:
        """What is not applied yet."""
        workspace = self.session.run.workspace
        return workspace.diff(delivered_of(self.events), tree_of(self.events)).decode("utf-8", "replace")

    def apply(self, *, commit: bool = False) -> tuple[str, ...]:
        return decisions.apply(self.session.run, commit=commit)

    def undo(self) -> tuple[bool, tuple[str, ...]]:
        """Take back the latest apply or changing turn. Says whether it was an apply, and names the files."""
        workspace, now = self.session.run.workspace, tree_of(self.events)
        for index, before, after in reversed(_undoable(self.events)):
            if not before:
                return True, decisions.undo(self.session.run)
            tree, _ = workspace.merge(after, before, now)
            if tree != now and now != delivered_of(self.events):
                self._turn(lambda: self.session.rewind(tree, undoes=index))  # noqa: B023
                return False, tuple(file.path for file in workspace.changes(now, tree))
        raise UsageError("There is nothing to undo.")

    def compact(self) -> bool:
        try:
            return self.session.solver.compact()
        except (Stop, TimeoutError) as error:
            raise ProviderError(str(error) or "The model took too long to summarise the conversation.") from None

    def use_model(self, name: str, base_url: str | None = None) -> None:
        """The strategy follows the model, unless the user chose one."""
        options = {**self._chosen, "model": name, "base_url": base_url}
        unset = replace(self._settings, strategy=None, tool_calls=None)
        self._settings = session.with_defaults(config.override(unset, options, ""), self._show)
        if self._session:
            self._session.switch(self._settings)
            self._add_servers()

    def files(self) -> Sequence[str]:
        """What the model can see. Nothing before the first message, which makes the copy."""
        return self._session.workshop.visible(tree_of(self.events)).paths if self._session else ()

    def readable(self, paths: Sequence[str]) -> Sequence[str]:
        """Those of the user's files that --read lets the model see."""
        read, write = self._settings.read, self._settings.write
        if not read:
            return paths
        from smolforge.workspace.scope import check_globs, selection

        check_globs("--read", read, str(self.root))
        check_globs("--write", write, str(self.root))
        return [path for path in paths if selection(read)(path) or selection(write)(path)]

    def status(self) -> Status:
        events, settings = self.events, self._settings
        if self._session is None:
            return Status(settings.model or "local", 0, settings.context_window, Usage(), 0)
        model, workspace = self._session.solver.model, self._session.run.workspace
        replied = last(events[opening(events) :], Replied, after=(Compacted,))
        counted = replied.reply.usage.input_tokens + replied.reply.usage.output_tokens if replied else 0
        return Status(
            model.name if model else settings.model or "local",
            counted or prompt_tokens(Prompt(*conversation(events))),
            model.window if model else settings.context_window,
            spent(events),
            len(workspace.changes(delivered_of(events), tree_of(events))),
        )

    def close(self) -> None:
        self._stack.close()
        if self._reserved and self._session is None:
            shutil.rmtree(runs.folder(self._reserved), ignore_errors=True)

    def _add_servers(self) -> None:
        solver = self.session.solver
        configured = solver.services.extensions

        def extensions() -> Extensions:
            named = {server.name: server for server in (*configured().servers, *self._servers)}
            return Extensions(configured().tool_files, tuple(named.values()))

        solver.services = dataclasses.replace(solver.services, extensions=extensions)

    def _turn(self, work: Callable[[], None]) -> Review:
        """Ctrl-C ends the turn, and leaves the conversation as it is."""
        try:
            work()
        except KeyboardInterrupt:
            self.session.solver.cancel()
        except SandboxError:
            self.session.solver.cancel()
            self.session.workshop.reopen()
            raise
        return self.review()

    def _open_turn(self, text: str, *then: Event) -> None:
        """All of it is stored at once, so that the work is never seen against the wrong state of the folder."""
        opened = self.session
        close_open_calls(opened.log)
        opened.solver.referee.snapshot()
        news = catch_up(opened)
        ahead = [*self.events, *news]
        is_afresh = bool(text) and tree_of(ahead) == base_of(ahead)
        if is_afresh:
            checks = session.checks_for(opened.run.workspace, footing_of(ahead), opened.settings, text, "chat")
            news += [checks] if checks != last(ahead, ChecksChosen) else []
        # A small model is shown the whole request at every step, and would be misled by chatter.
        is_aside = (
            opened.settings.strategy == "guided"
            and bool(text)
            and not (is_afresh or then)
            and kind_of(text) != "change"
        )
        said = Continued(opened.settings, text, "chat" if text else None, is_afresh, is_aside)
        opened.log.emit_all(*news, said, *then)


def is_spoken(stage: Stage | None) -> bool:
    """Whether the stage's replies are for the user. Most of those that fill a slot are code."""
    return stage is None or stage.slot is None or stage.name == "answer"


def is_news(events: Sequence[Event], start: int) -> bool:
    """Whether the turn that began at this index changed the work or its verdict. The user's own edits come first."""
    opened = next(n for n in range(start, len(events)) if isinstance(events[n], RunStarted | Continued))
    before, after = last(events[:start], RunEnded), last(events, RunEnded)
    if before is None or after is None or tree_of(events[: opened + 1]) != after.tree:
        return True
    return before.judgement.verdict != after.judgement.verdict or before.stopped in ("provider", "cancelled")


def _undoable(events: Sequence[Event]) -> list[tuple[int, str, str]]:
    """The index of each turn's end with the work before and after it. An apply has no trees."""
    found: list[tuple[int, str, str]] = []
    before = tree = start_of(events).base
    is_undoing = False
    for index, event in enumerate(events):
        match event:
            case Snapshot():
                tree = event.tree
            case Continued():
                before, is_undoing = tree, False
            case Rewound(undoes=int(undone)):
                found, is_undoing = [each for each in found if each[0] != undone], True
            case RunEnded() if event.tree != before and not is_undoing:
                found.append((index, before, event.tree))
            case Applied() if not found or found[-1][1] or found[-1][2] != event.tree:
                found.append((index, "", event.tree))
            case Undone():
                applies = [each for each in found if not each[1]]
                found = [each for each in found if each not in applies[-1:]]
    return found
