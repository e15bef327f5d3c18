"""What a run may still spend. The allowance starts anew each time that the user takes the run up again."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from smolforge.events import Answered, Continued, Event, Replied, Sampled, Settings, ToolStarted, every, since, spent
from smolforge.seams import Log, Stop


@dataclass(frozen=True)
class Budget:
    log: Log
    settings: Settings
    end: float  # on time.monotonic()

    @property
    def deadline(self) -> float:
        """Waiting for the user's answer takes none of the run's time."""
        return self.end + sum(event.seconds for event in every(self._events(), Answered))

    def before_request(self) -> None:
        """Raise Stop unless the model may be asked once more."""
        usage, limits = spent(self._events()), self.settings
        for name, used_up in (
            ("max_turns", self._used(_turns) >= limits.max_turns),
            ("max_tokens", usage.input_tokens + usage.output_tokens >= limits.max_tokens),
            ("max_cost", (usage.cost_usd or 0) >= limits.max_cost),
            ("max_seconds", time.monotonic() >= self.deadline),
        ):
            if used_up:
                raise self.exceeded(name)

    def before_call(self) -> None:
        """Raise Stop unless one more tool call may run."""
        if self._used(_calls) >= self.settings.max_tool_calls:
            raise self.exceeded("max_tool_calls")
        if time.monotonic() >= self.deadline:
            raise self.exceeded("max_seconds")

    @property
    def turns_left(self) -> int:
        return self.settings.max_turns - self._used(_turns)

    def exceeded(self, name: str) -> Stop:
        return Stop("budget", f"The run reached --{name.replace('_', '-')} {getattr(self.settings, name):,.10g}.")

    def _events(self) -> Sequence[Event]:
        return since(self.log.events, Continued)

    def _used(self, count: "_Counter") -> int:
        return count(self._events())


_Counter = Callable[[Sequence[Event]], int]


def _turns(events: Sequence[Event]) -> int:
    return len(every(events, Replied)) + sum(len(event.replies) for event in every(events, Sampled))


def _calls(events: Sequence[Event]) -> int:
    return len(every(events, ToolStarted))


class Pool:
    """What is left of a budget, for several logs to spend at once."""

    def __init__(self, budget: Budget) -> None:
        self.lock = threading.Lock()
        self.earlier = tuple(since(budget.log.events, Continued))
        self.shares: list[_Share] = []
        self._budget = budget

    def share(self, log: Log) -> Budget:
        """The budget for whatever this log spends from now on."""
        share = _Share(log, self._budget.settings, self._budget.end, self, len(log.events))
        with self.lock:
            self.shares.append(share)
        return share


@dataclass(frozen=True)
class _Share(Budget):
    """A turn or a call counts from when it is granted, or else every thread would be granted the last one."""

    pool: Pool
    start: int
    granted: dict[_Counter, int] = field(default_factory=dict)

    def before_request(self) -> None:
        self._grant(super().before_request, _turns)

    def before_call(self) -> None:
        self._grant(super().before_call, _calls)

    def _grant(self, check: Callable[[], None], count: _Counter) -> None:
        with self.pool.lock:
            check()
            self.granted[count] = count(self._own()) + 1

    def _own(self) -> Sequence[Event]:
        return self.log.events[self.start :]

    def _events(self) -> Sequence[Event]:
        return [*self.pool.earlier, *(event for share in self.pool.shares for event in share._own())]

    def _used(self, count: _Counter) -> int:
        others = (max(count(s._own()), s.granted.get(count, 0)) for s in self.pool.shares if s is not self)
        return count(self.pool.earlier) + count(self._own()) + sum(others)
