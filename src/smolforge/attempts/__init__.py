"""Several independent attempts at the work, each a branch of the run's log, of which the best becomes the run."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue

from msgspec.structs import replace

from smolforge.attempts.attempt import Attempt, forks
from smolforge.attempts.brake import Brake, BrakedModel, Halted
from smolforge.budget import Budget, Pool
from smolforge.events import (
    Attempts,
    Chosen,
    Continued,
    Event,
    Notice,
    Replied,
    RunEnded,
    SandboxReport,
    Stage,
    StageStarted,
    every,
    last,
    settings_of,
    tree_of,
)
from smolforge.seams import Log, Model, OpenSandbox, SmolforgeError, Stop, StoreError
from smolforge.store import RunLog
from smolforge.strategies import Finish, View
from smolforge.verifier import Trial
from smolforge.workshop import Workshop
from smolforge.workspace import Workspace

MAX_AT_ONCE = 8
MAX_OUTAGES = 2  # attempts in a row that the provider failed, after which no waiting one is begun

Solve = Callable[[Log, Workshop, Model, Budget], None]


@dataclass
class Team:
    log: RunLog
    workspace: Workspace
    open_sandbox: OpenSandbox
    open_workshop: Callable[[Workspace, OpenSandbox, Log], Workshop]
    _news: "SimpleQueue[Event | Attempt | None]" = field(default_factory=SimpleQueue)
    _errors: list[BaseException] = field(default_factory=list)
    _reports: list[SandboxReport] = field(default_factory=list)
    _stop: Stop | None = None
    _outages: int = 0

    def __post_init__(self) -> None:
        self._brake = Brake(self.open_sandbox)

    def takes(self, view: View, stage: Stage) -> bool:
        """Whether this stage is where the attempts part."""
        is_wanted = view.settings.strategy == "free" and (view.settings.attempts or 1) > 1
        return is_wanted and stage.name == "work" and not view.stages("work", view.events)

    def is_due(self) -> bool:
        """Whether attempts are left to go on with. A revision leaves none."""
        return bool(forks(self.log.events)) and not (self._has_chosen and all(a.is_finished for a in self._all()))

    def run(self, model: Model, budget: Budget, solve: Solve, trial: Trial) -> Finish:
        """Carry every attempt as far as the one budget allows, and make the best the run's own."""
        settings = budget.settings
        self.log.emit(StageStarted(Stage("attempts", f"Making {settings.attempts} attempts", "")))
        attempts = self._all()
        waiting = deque(each for each in attempts if not (each.is_finished and each.was_judged_by(settings)))
        # A model on this machine is busy with one.
        is_local = model.name.partition(":")[0] in ("local", "ollama")
        width = MAX_AT_ONCE if trial.workshop.has_own_ports and not is_local else 1
        trial.workshop.make_way()
        pool, braked = Pool(budget), BrakedModel(model, self._brake)

        def work(attempt: Attempt | None) -> None:
            try:
                while attempt:
                    self._carry(attempt, braked, pool.share(attempt), solve)
                    self._news.put(attempt)
                    attempt = self._next(waiting)
            except BaseException as error:
                self._errors.append(error)
                self._brake.pull()
            finally:
                self._news.put(None)

        first = [waiting.popleft() for _ in range(min(width, len(waiting)))]
        threads = [threading.Thread(target=work, args=(a,), name="smolforge-attempt", daemon=True) for a in first]
        try:
            self._watch(threads)
        except KeyboardInterrupt:
            self._choose(attempts, None)
            raise
        is_lost = not any(attempt.is_finished for attempt in attempts)
        if self._errors and (self._brake.is_pulled or is_lost):
            raise self._errors[-1]
        return self._finish(attempts, self._choose(attempts, trial))

    def settle(self, trial: Trial) -> None:
        """Take stock of attempts that a kill or an error cut off, so that the run has their spending and the best."""
        if forks(self.log.events) and not self._has_chosen:
            self._choose(self._all(), trial)

    def with_hosts(self, report: SandboxReport) -> SandboxReport:
        """The run's report, with the hosts that any attempt's installs asked for."""
        reports = (report, *self._reports)
        reached = sorted({host for each in reports for host in each.hosts_reached})
        refused = sorted({host for each in reports for host in each.hosts_refused})
        return replace(report, hosts_reached=tuple(reached), hosts_refused=tuple(refused))

    @property
    def _has_chosen(self) -> bool:
        return last(self.log.events[forks(self.log.events)[-1] :], Chosen) is not None

    def _all(self) -> list[Attempt]:
        shared = self.log.events[: forks(self.log.events)[0]]
        numbers = range(1, (settings_of(shared).attempts or 1) + 1)
        return [Attempt(number, shared, self.log, self._brake, self._news.put) for number in numbers]

    def _watch(self, threads: Sequence[threading.Thread]) -> None:
        """Only this thread writes the run's own log and calls the user's code."""
        try:
            for thread in threads:
                thread.start()
            for _ in threads:
                while (news := self._news.get()) is not None:
                    if isinstance(news, Attempt):
                        self._report(news)
                    else:
                        self.log.show(news)
        except BaseException:
            self._brake.pull()
            raise
        finally:
            for thread in threads:
                if thread.ident:
                    thread.join()

    def _next(self, waiting: deque[Attempt]) -> Attempt | None:
        with suppress(IndexError):
            while not self._brake.is_pulled:
                attempt = waiting.popleft()
                if attempt.has_begun or self._outages < MAX_OUTAGES:
                    return attempt
        return None

    def _carry(self, attempt: Attempt, model: Model, budget: Budget, solve: Solve) -> None:
        workspace, reason = self.workspace.fork(attempt.number), "Interrupted."
        try:
            if not attempt.has_begun:
                budget.before_request()
            workspace.restore(tree_of(attempt.events))
            with closing(self.open_workshop(workspace, self._brake.open_sandbox, attempt)) as workshop:
                if attempt.own or settings_of(attempt.events) != budget.settings:
                    attempt.emit(Continued(budget.settings))
                solve(attempt, workshop, model, budget)
            self._outages = self._outages + 1 if attempt.ended.stopped == "provider" else 0
        except Stop as stop:
            self._stop = stop
        except Halted:
            pass
        except StoreError:
            raise
        except SmolforgeError as error:  # such as files too large to record, which need not end the others
            if not self._brake.is_pulled:
                self._errors.append(error)
                reason = str(error)
        finally:
            self._close(attempt, workspace, reason)

    def _close(self, attempt: Attempt, workspace: Workspace, reason: str) -> None:
        if attempt.is_open:
            tree = tree_of(attempt.events)
            with suppress(SmolforgeError):  # the copy may be ahead of the log
                tree = workspace.snapshot()
            attempt.abandon(tree, reason)
        workspace.discard_copy()

    def _report(self, attempt: Attempt) -> None:
        if ended := attempt.unreported(self.log.events):
            self.log.emit(ended)

    def _choose(self, attempts: Sequence[Attempt], trial: Trial | None) -> Attempt | None:
        """Without a trial there is no time to compare behaviour."""
        begun = [attempt for attempt in attempts if attempt.has_begun]
        for attempt in begun:
            self._close(attempt, self.workspace.fork(attempt.number), "The run was killed.")
            self._report(attempt)
            self._reports += [ended.sandbox for ended in every(attempt.own, RunEnded)]
        if not begun:
            return None
        begun.sort(key=lambda attempt: attempt.standing)
        best = begun[0]
        # Only those that were held to the same tests have a vote.
        green = [a for a in begun if a.ended.judgement.verdict == "passed" and a.reference == best.reference]
        counts = Attempts(green=len(green))
        if trial and len(green) > 1:
            from smolforge.verifier.agreement import compare

            tree, counts = compare(trial, [attempt.ended.tree for attempt in green])
            best = next(attempt for attempt in green if attempt.ended.tree == tree)
        tried = sum(last(attempt.own, Replied) is not None for attempt in begun)
        self.workspace.restore(best.ended.tree)
        self.log.adopt(best.bequest(), Chosen(best.ended.tree, replace(counts, tried=tried or 1)))
        if best.reference:
            self.log.emit(Notice(f"Attempt {best.number} was kept. It had a locked test rewritten: see the review."))
        return best

    def _finish(self, attempts: Sequence[Attempt], best: Attempt | None) -> Finish:
        if best and best.ended.stopped == "done":
            if left := sum(not attempt.is_finished for attempt in attempts):
                how = f"To go on with the rest: smolforge resume {self.log.run}"
                self.log.emit(Notice(f"{left} of {len(attempts)} attempts did not finish. {how}"))
            return Finish()
        ends = [Finish(attempt.ended.stopped, attempt.ended.reason) for attempt in attempts if attempt.has_begun]
        ends += [Finish(self._stop.stopped, self._stop.reason)] if self._stop else []
        if paused := [end for kind in ("provider", "budget") for end in ends if end.stopped == kind]:
            return paused[0]
        assert best
        return Finish(best.ended.stopped, best.ended.reason)
