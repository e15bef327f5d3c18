"""What a run may still spend. The allowance starts anew each time that the user takes the run up again."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from smolforge.events import Answered, Continued, Event, Replied, Sampled, Settings, ToolStarted, every, spent
from smolforge.events.folds import fold
from smolforge.seams import Log, Stop


class _Used(NamedTuple):
    turns: int = 0
    calls: int = 0
    tokens: int = 0
    cost: float = 0.0
    waited: float = 0.0  # seconds, for the user's answers


def _count(events: Sequence[Event]) -> _Used:
    usage = spent(events)
    return _Used(
        len(every(events, Replied)) + sum(len(event.replies) for event in every(events, Sampled)),
        len(every(events, ToolStarted)),
        usage.input_tokens + usage.output_tokens,
        usage.cost_usd or 0.0,
        sum(event.seconds for event in every(events, Answered)),
    )


def _total(*parts: _Used) -> _Used:
    return _Used._make(map(sum, zip(*parts, strict=True)))


@fold(_Used())
def _used(before: _Used, events: Sequence[Event]) -> _Used:
    starts = [index for index, event in enumerate(events) if isinstance(event, Continued)]
    return _count(events[starts[-1] :]) if starts else _total(before, _count(events))


class Budget(Struct, frozen=True):
    log: Log
    settings: Settings
    end: float  # on time.monotonic()

    @property
    def deadline(self) -> float:
        """Waiting for the user's answer takes none of the run's time."""
        return self.end + self._used().waited

    def before_request(self) -> None:
        """Raise Stop unless the model may be asked once more."""
        used, limits = self._used(), self.settings
        for name, used_up in (
            ("max_turns", used.turns >= limits.max_turns),
            ("max_tokens", used.tokens >= limits.max_tokens),
            ("max_cost", used.cost >= limits.max_cost),
            ("max_seconds", time.monotonic() >= self.deadline),
        ):
            if used_up:
                raise self.exceeded(name)

    def before_call(self) -> None:
        """Raise Stop unless one more tool call may run."""
        if self._used().calls >= self.settings.max_tool_calls:
            raise self.exceeded("max_tool_calls")
        if time.monotonic() >= self.deadline:
            raise self.exceeded("max_seconds")

    @property
    def turns_left(self) -> int:
        return self.settings.max_turns - self._used().turns

    def exceeded(self, name: str) -> Stop:
        return Stop("budget", f"The run reached --{name.replace('_', '-')} {getattr(self.settings, name):,.10g}.")

    def _used(self) -> _Used:
        return _used(self.log.events)


class Pool:
    """What is left of a budget, for several logs to spend at once."""

    def __init__(self, budget: Budget) -> None:
        self.lock = threading.Lock()
        self.earlier = _used(budget.log.events)
        self.shares: list[_Share] = []
        self._budget = budget

    def share(self, log: Log) -> Budget:
        """The budget for whatever this log spends from now on."""
        share = _Share(log, self._budget.settings, self._budget.end, self, len(log.events))
        with self.lock:
            self.shares.append(share)
        return share


class _Share(Budget, frozen=True):
    """A turn or a call counts from when it is granted, or else every thread would be granted the last one."""

    pool: Pool
    start: int
    granted: dict[str, int] = field(default_factory=dict)

    def before_request(self) -> None:
        self._grant(super().before_request, "turns")

    def before_call(self) -> None:
        self._grant(super().before_call, "calls")

    def _grant(self, check: Callable[[], None], what: str) -> None:
        with self.pool.lock:
            check()
            self.granted[what] = getattr(self._own(), what) + 1

    def _own(self) -> _Used:
        return _count(self.log.events[self.start :])

    def _claimed(self) -> _Used:
        own, granted = self._own(), self.granted.get
        return own._replace(turns=max(own.turns, granted("turns", 0)), calls=max(own.calls, granted("calls", 0)))

    def _used(self) -> _Used:
        others = (share._claimed() for share in self.pool.shares if share is not self)
        return _total(self.pool.earlier, self._own(), *others)
