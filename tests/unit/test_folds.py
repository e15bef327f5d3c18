"""A function that goes on from its last result gives what it would give from the whole log."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from smolforge import budget, compaction, loop
from smolforge.context import conversation
from smolforge.events import (
    Answered,
    Call,
    Compacted,
    Continued,
    ModelOpened,
    Replied,
    Reply,
    Settings,
    Snapshot,
    Stage,
    StageStarted,
    Told,
    ToolFinished,
    ToolStarted,
    Usage,
    last,
    since,
)
from smolforge.events.folds import fold


def test_each_item_is_read_once_until_an_old_one_or_an_argument_differs():
    read = []

    @fold(0)
    def total(before, items, factor):
        read.extend(items)
        return before + factor * sum(items)

    items = [1, 2]
    assert total(items, 1) == 3
    items.append(3)
    assert (total(items, 1), total(items, 1), read) == (6, 6, [1, 2, 3])
    items[0] = 5
    assert (total(items, 1), total(items, 2), total(items[:1], 2), total([], 2)) == (10, 20, 10, 0)


def some_event(chance):
    call, word = Call("id", "sh", chance.choice("ab")), chance.choice("xyz")
    usage = Usage(1, chance.randrange(99), chance.randrange(2), 5, 0.25)
    turn = (Replied(Reply(word, (call,), usage=usage)), ToolStarted(call), ToolFinished(call, word, ok=True))
    stages = (StageStarted(Stage("work", "", word, system)) for system in (None, "", "system"))
    rare = (Continued(Settings()), Compacted(word, usage), Told(word), ModelOpened(word), Answered(word, seconds=2))
    return chance.choice([*turn * 6, Snapshot(word), *stages, *rare])


@pytest.mark.parametrize("seed", range(5))
def test_the_cores_functions_agree_with_a_fresh_reading(seed):
    def state(events):
        history = conversation(events)
        return history, budget._used(events), loop._tried(events), compaction._anchor(events)

    chance, events = random.Random(seed), []
    for _ in range(80):
        events += [some_event(chance) for _ in range(chance.randrange(4))]
        with ThreadPoolExecutor(1) as fresh:  # a new thread remembers nothing
            assert state(events) == fresh.submit(state, list(events)).result()
        starts = [index + 1 for index, event in enumerate(events) if isinstance(event, StageStarted | Continued)]
        stage = events[max(starts, default=0) :]
        assert since(events, StageStarted, Continued) == stage
        told = [event for event in stage if isinstance(event, Told)]
        assert last(events, Told, after=(StageStarted, Continued)) is (told[-1] if told else None)
