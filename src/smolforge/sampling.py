"""Fills one slot many times over, and keeps the version that passes and that most others agree with."""

import ast
import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from smolforge import edit, syntax
from smolforge.budget import Budget
from smolforge.compaction import Window
from smolforge.context import prompt_for
from smolforge.events import Attempts, Chosen, Reply, Sampled, Stage, StageStarted, every, last, since
from smolforge.models import batch
from smolforge.seams import Log, Model, Prompt, ProviderError, Stop, ToolError
from smolforge.strategies import View
from smolforge.strategies.guided import allowance, python
from smolforge.text import decode
from smolforge.verifier import Trial
from smolforge.verifier.agreement import Panel
from smolforge.verifier.screening import failures, is_sound, screen

FIRST_BATCH, BATCH = 8, 16  # a large batch is decoded faster, and a small one is enough for an easy function
MORE_BATCHES = 1  # after one that holds a passing version, if those that pass do not agree


@dataclass
class Sampler:
    log: Log
    model: Model
    budget: Budget
    trial: Trial
    _green: dict[Hashable, str] = field(default_factory=dict)  # the tree of each distinct version that passes
    _votes: list[str] = field(default_factory=list)
    _closest: tuple[float, bytes] | None = None

    def run(self, stage: Stage) -> str:
        """The snapshot to go on from: the chosen version, else the one that failed least, else the start."""
        assert stage.slot and stage.start_from
        if chosen := last(self.log.events, Chosen, after=(StageStarted,)):  # the run was killed just after
            return chosen.tree
        seen, panel = set(self._failed_before(stage)), Panel(self.trial)
        tree, attempts, tried = stage.start_from, Attempts(), 0
        for replies in self._batches(stage):
            tried += len(replies)
            self._sift(stage, replies, seen)
            if not self._votes:
                break
            tree, attempts = panel.compare(self._votes)
            if attempts.is_settled:
                break
        if self._closest and not self._votes:
            tree = self.trial.workshop.workspace.derive(tree, {stage.slot.path: self._closest[1]})
        self.log.emit(Chosen(tree, replace(attempts, tried=tried)))
        return tree

    def _batches(self, stage: Stage) -> Iterator[tuple[Reply, ...]]:
        """Those that an interrupted run had already paid for come first."""
        drawn = [event.replies for event in every(since(self.log.events, StageStarted), Sampled)]
        yield from drawn
        request = prompt_for(self.log.events, stage, (), self.budget.deadline)
        while len(drawn) <= MORE_BATCHES and (left := stage.samples - sum(map(len, drawn))) > 0:
            try:
                size = BATCH if drawn or self._earlier(stage) else FIRST_BATCH
                drawn.append(self._draw(request, min(size, left)))
            except (Stop, ProviderError):
                if self._votes:  # a version that passes is worth keeping, seconded or not
                    return
                raise
            yield drawn[-1]

    def _draw(self, request: Prompt, count: int) -> tuple[Reply, ...]:
        self.budget.before_request()
        window, count = Window(self.log, self.model, self.budget), min(count, self.budget.turns_left)
        try:
            replies = tuple(window.send(request, lambda fitted: batch.sample(self.model, fitted, count, self.log.emit)))
        except TimeoutError:
            raise self.budget.exceeded("max_seconds") from None
        self.log.emit(Sampled(replies))
        return replies

    def _sift(self, stage: Stage, replies: tuple[Reply, ...], seen: set[Hashable]) -> None:
        assert stage.slot and stage.start_from
        path, start, workspace = stage.slot.path, stage.start_from, self.trial.workshop.workspace
        view = View(self.log.events, self.trial.workshop.visible)
        versions = [(_identity(path, data), data) for reply in replies if (data := self._version(stage, reply))]
        new = {key: data for key, data in versions if key not in seen}
        seen.update(new)
        failed = view.best.judgement
        screened = screen(self.trial, start, path, list(new.values()), failed, self.budget.deadline) if new else []
        for (key, data), runs in zip(new.items(), screened, strict=True):
            count = failures(runs, failed.excused)
            if not count:
                tree = workspace.derive(start, {path: data})
                if is_sound(self.trial, tree):
                    self._green[key] = tree
            if self._closest is None or count < self._closest[0]:
                self._closest = count, data
        self._votes += [self._green[key] for key, _ in versions if key in self._green]

    def _earlier(self, stage: Stage) -> list[tuple[Stage, Reply]]:
        """What earlier stages drew for the same function. Had one passed, this stage would not have begun."""
        view = View(self.log.events, self.trial.workshop.visible)
        batches = (pair for pair in allowance.drawn(view, stage.subject) if pair[0] is not view.stage)
        return [(earlier, reply) for earlier, replies in batches for reply in replies]

    def _failed_before(self, stage: Stage) -> Iterator[Hashable]:
        """Versions that need not run again, because no other file has changed since."""
        assert stage.slot and stage.start_from
        workspace, path = self.trial.workshop.workspace, stage.slot.path
        for earlier, reply in self._earlier(stage):
            changes = workspace.changes(earlier.start_from or stage.start_from, stage.start_from)
            if all(file.path == path for file in changes) and (data := self._version(earlier, reply)):
                yield _identity(path, data)

    def _version(self, stage: Stage, reply: Reply) -> bytes | None:
        """The file with this reply in its slot and the standard imports that it forgot; None if that is not code."""
        assert stage.slot and stage.start_from
        if not reply.calls or not self.trial.workshop.workspace.may_change(stage.slot.path):
            return None
        path, given = stage.slot.path, json.loads(reply.calls[0].arguments)
        before = self.trial.workshop.workspace.files(stage.start_from).read(path)
        try:
            if "content" in given:
                data = edit.rewrite(before, given["content"])
            else:
                data = edit.replace(before or b"", given["old"], given["new"], line=given["line"] or None)
            if not path.endswith(".py"):
                return data
            return (
                edit.rewrite(data, python.with_standard_imports(text)) if python.parses(text := decode(data)) else None
            )
        except ToolError:
            return None


def _identity(path: str, data: bytes) -> Hashable:
    """Equal for versions that differ only in layout and comments."""
    if path.endswith(".py"):
        return ast.dump(ast.parse(decode(data)))
    source = syntax.parse(path, decode(data))
    return tuple(leaf.text() for leaf in syntax.walk(source.root) if leaf.is_leaf()) if source else data
