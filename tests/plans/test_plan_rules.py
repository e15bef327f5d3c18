"""Plans as values: their rules, their text, and the store that several processes share."""

import random
import subprocess
import sys
from contextlib import closing

import pytest
from msgspec.structs import replace

from smolforge.events import CheckRun, Plan, PlanStep, TestResult
from smolforge.planning.document import HELP, as_text, from_text, merged
from smolforge.planning.drafts import listed_steps, name_for
from smolforge.planning.rules import PlanError, UnprovenError, fault, numbered, ready, valid, with_step, without
from smolforge.store import Store
from smolforge.store.plans import Kept, Plans

PIECES = ["a", "é😀", "#", "[x]", "[ ]", "1.", "2)", "-", "•", "check:", "after: 1", "goal:", " ", "\t", "\u2028", "`"]
THREE = Plan("p", "g", (PlanStep("1", "one"), PlanStep("2", "two", after=("1",)), PlanStep("3", "three", check="true")))


def random_plan(rng):
    def text():
        return "".join(rng.choice(PIECES) + rng.choice(["", " "]) for _ in range(rng.randrange(5)))

    ids, steps = [str(n) for n in rng.sample(range(1, 40), rng.randrange(8))], []
    for index, id in enumerate(ids):
        after = tuple(rng.sample(ids[:index], min(index, rng.randrange(3))))
        criteria = tuple(text() for _ in range(rng.randrange(3)))
        steps.append(PlanStep(id, text() + "t", criteria, text(), after, rng.choice(["todo", "doing", "done"])))
    rng.shuffle(steps)
    return valid(Plan("p", text(), tuple(steps)))


def test_text_round_trips_and_an_untouched_edit_yields_to_any_change():
    rng = random.Random(1)
    for _ in range(500):
        plan, other = random_plan(rng), random_plan(rng)
        assert from_text("p", as_text(plan) + HELP) == plan
        assert merged(plan, other, plan) == (other, [])
        assert set(merged(plan, plan, other)[0].steps) == set(other.steps)


def test_any_text_is_a_plan_or_a_clear_error():
    rng, outcomes = random.Random(2), set()
    for _ in range(2000):
        text = "".join(rng.choice([*PIECES, "\n", "\n[ ] x\n"]) for _ in range(rng.randrange(12)))
        try:
            outcomes.add(type(Kept(Plan("p")).with_plan(from_text("p", text))))
        except PlanError:
            outcomes.add(PlanError)
    assert outcomes == {Kept, PlanError}


def test_steps_come_after_what_they_depend_on_also_when_others_are_removed():
    rng = random.Random(3)
    for _ in range(200):
        plan = random_plan(rng)
        plan = replace(plan, steps=tuple(replace(step, status="todo") for step in plan.steps))
        needs = {step.id: set(step.after) for step in plan.steps}
        for _ in plan.steps:
            needs = {id: found.union(*(needs[each] for each in found)) for id, found in needs.items()}
        plan, order = valid(without(plan, rng.sample(sorted(needs), len(needs) // 3))), []
        while steps := ready(plan):
            order.append(steps[0].id)
            plan = with_step(plan, replace(steps[0], status="done"))
        assert sorted(order) == sorted(step.id for step in plan.steps)
        assert not any(needs[id].intersection(order[index:]) for index, id in enumerate(order))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ ] 1. a\nafter: 2\n[ ] 2. b\nafter: 1", "wait for each other"),
        ("[ ] 1. a\nafter: 1", "1 after 1"),
        ("[ ] 1. a\nafter: 7", "no such step"),
        ("[ ] 1. a\n[ ] 1. b", "Two steps"),
        ("[ ] 1.", "no title"),
        ("[ ] a\ncheck: x\ncheck: y", "Line 3 is a second"),
        ("goal: g\nstray words", "Line 2 is not understood"),
        ("# nothing\n", "empty"),
        ("[ ] a\n" * 1001, "at most 1,000"),
        ("[ ] " + "a" * 4001, "over 4,000"),
        ("[ ] 999999999. a\n[ ] b", "run out"),
        ("[ ] 1. a\n[x] 2. b\nafter: 1", "comes after 1"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_plans_are_refused(text, message):
    with pytest.raises(PlanError, match=message):
        Kept(Plan("p")).with_plan(from_text("p", text))


def test_the_longest_chain_is_accepted():
    steps = tuple(PlanStep(str(n), "t", after=(str(n + 1),) * (n < 1000)) for n in range(1, 1001))
    assert ready(valid(Plan("p", "", steps))) == [steps[-1]]


def test_done_is_earned_and_a_new_check_reopens():
    kept, done = Kept(THREE), replace(THREE.steps[2], status="done")
    with pytest.raises(UnprovenError):
        kept.with_plan(with_step(THREE, done), proven=["another"])
    kept = kept.with_plan(with_step(THREE, done), proven=["true"])
    assert kept.with_plan(with_step(THREE, replace(done, title="new"))).plan.steps[2].status == "done"
    assert kept.with_plan(with_step(THREE, replace(done, check="false"))).plan.steps[2].status == "todo"


def test_a_check_passes_only_with_exit_0_no_limit_and_no_failed_test():
    assert not fault(CheckRun("c", 0, ""))
    assert "exited with 1" in fault(CheckRun("c", 1, ""))
    assert "limit on time" in fault(CheckRun("c", 0, "", limit="time"))
    assert "1 of 1 failed" in fault(CheckRun("c", 0, "", (TestResult("t", "failed"),)))


def test_edits_on_both_sides_are_merged():
    one, two, three = THREE.steps
    mine = from_text("p", "goal: g\n[ ] 3. three\ncheck: true\n[ ] 1. uno\n[ ] 4. mine\n[ ] last\nafter: 4")
    theirs = replace(THREE, steps=(replace(one, status="done", run="r"), two, three, PlanStep("4", "theirs")))
    plan, clashes = merged(THREE, mine, theirs)
    found = [(step.id, step.title, step.after, step.run) for step in numbered(plan, 4)[0].steps]
    assert not clashes
    assert found == [
        ("3", "three", (), ""),
        ("4", "theirs", (), ""),
        ("1", "uno", (), "r"),
        ("5", "mine", (), ""),
        ("6", "last", ("5",), ""),
    ]
    theirs = replace(THREE, steps=(replace(one, title="eins"), replace(two, check="x"), three))
    assert merged(THREE, mine, theirs)[1] == ["the title of step 1", "step 2, which you removed"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Sure!\n\n1. **Add a**:\n   - it works\n   check: `make a`\n2) Add b.\n2. add b\n\nNotes:\n- none",
            [("Add a", ("it works",), "make a"), ("Add b", (), "")],
        ),
        (
            "- Add a\n  - Check: by eye\n* Add b\n- Assumption: none",
            [("Add a", ("Check: by eye",), ""), ("Add b", (), "")],
        ),
        ("### Step 1: Add a\n```\n1. code\n```\n- it works", [("Add a", ("it works",), "")]),
        ("I cannot plan this.\n1.", []),
    ],
)
def test_a_list_is_read_from_prose(text, expected):
    assert [(step.title, step.criteria, step.check) for step in listed_steps(text)] == expected


def test_any_request_gives_a_name():
    names = [name_for(text) for text in ("Add a CSV export to the cart, quickly", "?!", "x" * 99, "计划 ../a")]
    assert [valid(Plan(name)).name for name in names] == ["add-csv-export-cart", "plan", "x" * 40, "计划"]


def test_ids_are_not_reused_and_projects_are_apart(home):
    with closing(Store(home)) as store:
        plans = Plans(store, "/a\udcff")
        assert plans.all() == []
        plans.create(THREE)
        plans.change("p", lambda plan: without(plan, ["3"]))
        plan = plans.change("p", lambda plan: replace(plan, steps=(*plan.steps, PlanStep("", "four"))))
        assert [step.id for step in plan.steps] == ["1", "2", "4"]
        assert Plans(store, "/b").all() == []


ADDER = """
import sys
from msgspec.structs import replace
from smolforge import plans
from smolforge.events import PlanStep
for n in range(25):
    plans.change(sys.argv[1], "p", lambda plan: replace(plan, steps=(*plan.steps, PlanStep("", f"{sys.argv[2]}{n}"))))
"""


def test_processes_that_change_one_plan_lose_nothing(tmp_path):
    from smolforge import plans

    plans.create(tmp_path, Plan("p"))
    writers = [subprocess.Popen([sys.executable, "-c", ADDER, tmp_path, who]) for who in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    steps = plans.get(tmp_path, "p").steps
    assert [step.id for step in steps] == [str(n) for n in range(1, 76)]
    assert len({step.title for step in steps}) == 75
