"""Plans that a scripted model drafts and carries out."""

import json
from contextlib import closing

import pytest
from model_server import HttpError, ModelServer, call
from msgspec.structs import replace
from projects import FIX, said, solve, write

import smolforge
from smolforge import plans
from smolforge.cli import app
from smolforge.conversation import Conversation
from smolforge.events import Checkpointed, Plan, PlanChanged, PlanClosed, PlanStep, StepEnded, StepStarted, Verified
from smolforge.planning.rules import with_step, without
from smolforge.store import RunLog

A, B = PlanStep("1", "Write a", ("It says a",), "grep a a"), PlanStep("2", "Write b", check="test -f b", after=("1",))
CREATE = call("plan", action="create", name="p", steps=[{"title": "Write a", "check": "grep a a"}])


def put(name):
    return call("write", path=name, content=name)


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "app", {"app.py": "x = 1\n"})


def store(root, *steps):
    plans.create(root, Plan("p", "Letters", steps))


def carry(root, script, **options):
    return solve(root, script, "Carry out the plan.", **{"plan": "p", "no_check": True, **options})


def statuses(root):
    return [step.status for step in plans.get(root, "p").steps]


def go_on(result, script, feedback="", **options):
    with ModelServer(script) as server:
        options |= {"model": "chat:scripted", "base_url": server.url}
        return result.revise(feedback, **options) if feedback else result.resume(**options), server.requests


def tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_drafted_in_one_run_and_carried_out_in_another(cart):
    steps = [
        {"title": "note the fix", "criteria": ["It is noted"], "check": "test -f NOTES.md", "after": [2]},
        {"title": "Count quantities", "check": "python -m pytest -q"},
        "Look it over",
    ]
    draft = [put("stray"), call("plan", action="create", name="p", steps=steps), "Planned."]
    drafted, requests = solve(cart, draft, plan_first=True)
    assert (drafted.awaits_approval, drafted.files, drafted.plan.goal) == (True, (), "fix the failing test")
    assert "plan" in tool_names(requests[0])

    events = []
    script = [FIX, "Fixed.", put("NOTES.md"), "Noted.", "Fine."]
    result, requests = solve(cart, script, "Do it.", plan="p", on_event=events.append, max_mutants=2)
    assert (result.verdict, result.stopped) == ("passed", "done")
    assert [event.step.id for event in events if isinstance(event, StepStarted)] == ["2", "1", "3"]
    assert [each.message for each in result.checkpoints] == [
        "Count quantities\n\nStep 2 of the plan p.\nIts check passes: python -m pytest -q\n",
        "Note the fix\n\n- It is noted\n\nStep 1 of the plan p.\nIts check passes: test -f NOTES.md\n",
    ]
    assert {(step.status, step.run) for step in result.plan.steps} == {("done", result.run)}
    assert "- It is noted" in said(requests[2])
    assert requests[2]["messages"][: len(requests[1]["messages"])] == requests[1]["messages"]


def test_a_lying_model_cannot_finish_a_step(root):
    store(root, A, B)
    tricks = [
        call("plan", action="done", id="1"),
        call("plan", action="change", steps=[{"id": "1", "check": "true"}]),
        call("plan", action="change", steps=[{"id": "1", "criteria": []}]),
        call("plan", action="remove", id="1"),
        call("plan", action="create", name="p", steps=["Nothing"]),
        call("plan", action="done", id="2"),
    ]
    result, requests = carry(root, [tricks, "All done, and the check passes.", "It really does."])
    answers = [message["content"] for message in requests[1]["messages"] if message["role"] == "tool"]
    expected = ["not done", "user approved", "user approved", "user approved", "already a plan", "in its turn"]
    assert [word in answer for word, answer in zip(expected, answers, strict=True)] == [True] * 6, answers
    assert "`grep a a` exited with 2" in said(requests[2])
    assert (result.verdict, result.stopped, statuses(root)) == ("failed", "stuck", ["doing", "todo"])

    result, requests = go_on(result, [put("a"), "Done.", put("b"), "Done."], "the file is called a")
    assert ("is called a" in said(requests[0]), "step 1" in said(requests[0])) == (True, True)
    assert (result.stopped, statuses(root), len(result.checkpoints)) == ("done", ["done", "done"], 2)


@pytest.mark.parametrize(("last", "stopped"), [(call("give_up", reason="no"), "gave_up"), (put("b"), "budget")])
def test_a_step_is_not_done_when_the_run_stops_in_it(root, last, stopped):
    store(root, A)
    result, requests = carry(root, [put("a"), call("plan", action="done", id=1), last], max_turns=3)
    assert "Its check passes" in said(requests[2])
    assert (result.stopped, statuses(root), result.checkpoints) == (stopped, ["doing"], ())


def test_the_model_may_add_and_mend_steps_of_its_own(root):
    store(root, A)
    add = call("plan", action="add", steps=[{"title": "Write b", "check": "false"}])
    mend = call("plan", action="change", steps=[{"id": 2, "check": "test -f b"}])
    result, _ = carry(root, [[add, mend, put("a")], "Done.", put("b"), "Done."])
    assert [(step.check, step.status) for step in result.plan.steps] == [("grep a a", "done"), ("test -f b", "done")]


def test_the_user_edits_the_plan_while_it_is_carried_out(root):
    store(root, A, B)

    def edit(request):
        plans.change(root, "p", lambda plan: with_step(plan, replace(plan.steps[0], check="test -f a2")))
        plans.change(root, "p", lambda plan: replace(plan, steps=(*without(plan, "2").steps, PlanStep("", "Write c"))))
        return "Done."

    result, requests = carry(root, [put("a"), edit, put("a2"), "Done.", put("c"), "Done."])
    assert ("test -f a2" in said(requests[2]), "Write c" in said(requests[4])) == (True, True)
    assert [(step.id, step.status) for step in result.plan.steps] == [("1", "done"), ("3", "done")]
    assert len(result.checkpoints) == 2


def test_a_plan_that_is_removed_stops_its_run(root):
    store(root, A, B)
    result, _ = carry(root, [put("a"), lambda request: plans.remove(root, "p") and "Done."])
    assert (result.stopped, result.stop_reason, len(result.files)) == ("stuck", "The plan p was removed.", 1)


def test_who_may_adopt_a_plan(root):
    store(root)
    with pytest.raises(smolforge.UsageError, match="no steps"):
        carry(root, [])
    plans.change(root, "p", lambda plan: replace(plan, steps=(A, B)))
    refusals = []

    def rival(request):
        try:
            carry(root, [])
        except smolforge.UsageError as error:
            refusals.append(str(error))
        return put("a")

    first, _ = carry(root, [rival, "Done.", call("give_up", reason="no")])
    assert refusals == [f"Run {first.run} is carrying out the plan p. Wait for it, or stop it."]
    with pytest.raises(smolforge.UsageError, match=f"step 1 .* resume {first.run}.* apply {first.run}"):
        carry(root, [])
    assert plans.prune_steps(root, "p") == ([], ["1"])
    first.discard()
    assert statuses(root) == ["todo", "todo"]

    second, _ = carry(root, [put("a"), "Done.", call("give_up", reason="no")])
    second.apply()
    third, _ = carry(root, [put("b"), "Done."])
    assert [file.path for file in third.files] == ["b"]
    with pytest.raises(smolforge.UsageError, match=f"apply {third.run}"):
        go_on(second, [])
    assert plans.prune(root) == ([], ["p"])
    third.apply()
    with pytest.raises(smolforge.UsageError, match="is finished"):
        carry(root, [])
    with pytest.raises(smolforge.UsageError, match="after this run's copy was made"):
        go_on(second, [])
    assert plans.prune(root) == (["p"], [])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("point", [StepStarted, "done", StepEnded, Checkpointed, PlanClosed])
def test_a_kill_between_the_store_and_the_log_loses_and_repeats_nothing(root, monkeypatch, point):
    store(root, A, B)
    emit = RunLog.emit

    def dying(log, event):
        is_done = isinstance(event, PlanChanged) and event.plan.steps[0].status == "done"
        if type(event) is point or (point == "done" and is_done):
            raise Killed
        emit(log, event)

    with ModelServer([put("a"), "Done.", put("b"), "Done."]) as server:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(RunLog, "emit", dying)
            smolforge.run("Go.", dir=root, plan="p", no_check=True, model="chat:scripted", base_url=server.url)
        result = smolforge.load(dir=root).resume()
    assert (result.stopped, statuses(root), len(server.requests)) == ("done", ["done", "done"], 4)
    assert [each.message.splitlines()[0] for each in result.checkpoints] == ["Write a", "Write b"]


def test_a_run_goes_on_in_the_middle_of_a_step(root):
    store(root, A, B)
    result, _ = carry(root, [put("a"), "Done.", put("b"), HttpError(400)])
    assert (result.stopped, statuses(root)) == ("provider", ["done", "doing"])
    result, requests = go_on(result, ["Done."])
    assert (statuses(root), len(requests), len(result.checkpoints)) == (["done", "done"], 1, 2)


def test_a_rewind_reopens_the_later_steps(root):

    store(root, A, B, PlanStep("3", "Write c"))
    result, _ = carry(root, [put("a"), "Done.", put("b"), "Done.", put("c"), call("give_up", reason="no")])
    app.smolforge.main(["rewind", result.run, "1"], standalone_mode=False)
    assert statuses(root) == ["done", "todo", "doing"]
    assert smolforge.load(result.run).plan == plans.get(root, "p")
    result, requests = go_on(result, ["Done.", put("c"), "Done.", put("b"), "Done."])
    assert "Now do step 3" in said(requests[1])
    assert (statuses(root), [file.path for file in result.files]) == (["done"] * 3, ["a", "b", "c"])


def test_a_proposal_in_prose_is_revised_edited_and_approved(root):
    store(root, PlanStep("1", "Another plan's step"))
    result, requests = solve(root, ["Hm.", "1. Write a\n   check: `grep a a`"], "p", plan_first=True, no_check=True)
    assert ("No plan" in said(requests[1]), result.plan.name) == (True, "p-2")
    result, requests = go_on(result, ["1. Write a\n2. Write b"], "also b")
    assert ("also b" in said(requests[0]), "[ ] 1. Write a" in said(requests[0])) == (True, True)
    assert result.plan == Plan("p-2", "p", (replace(A, criteria=()), replace(B, check="")))
    result, _ = go_on(result, ["It is needed."], "why b?")
    assert (result.awaits_approval, len(result.plan.steps), len(plans.all_plans(root))) == (True, 2, 2)
    plans.change(root, "p-2", lambda plan: without(plan, "2"))
    result, _ = go_on(result, [put("a"), "Done."])
    assert [(step.title, step.status) for step in result.plan.steps] == [("Write a", "done")]


def test_drafting_is_bounded_and_leaves_no_change(root):
    result, requests = solve(root, ["No.", "No.", "No."], plan_first=True, no_check=True)
    assert (result.stopped, result.awaits_approval, len(requests)) == ("stuck", False, 3)
    result, _ = go_on(result, [put("a")], max_turns=1)
    assert (result.stopped, result.files) == ("budget", ())
    result, _ = go_on(result, [CREATE, "Planned."], max_turns=5)
    assert result.awaits_approval


def test_guided_drafts_a_list_and_repairs_a_step_until_its_check_passes(root):
    options = {"strategy": "guided", "tool_calls": "text", "no_check": True}
    listing = "1. Add double to maths.py.\n2. Add half to half.py.\n3. Run the tests.\n"
    result, _ = solve(root, [listing], "Add double and half", plan_first=True, **options)
    assert [step.title for step in result.plan.steps] == ["Add double to maths.py", "Add half to half.py"]
    check = "python3 -c 'import maths; assert maths.double(3) == 6'"
    plans.change(root, result.plan.name, lambda plan: with_step(plan, replace(plan.steps[0], check=check)))

    def model(request):
        asked = said(request)
        if "List the functions" in asked:
            return "- half.py: def half(x)" if "Task: Add half" in asked else "- maths.py: def double(x)"
        if "def half" in asked:
            return "```python\ndef half(x):\n    return x / 2\n```"
        return f"```python\ndef double(x):\n    return x {'* 2' if 'AssertionError' in asked else '+ 2'}\n```"

    events = []
    result, _ = go_on(result, [model] * 12, on_event=events.append)
    assert (result.stopped, "x * 2" in result.diff, len(result.checkpoints)) == ("done", True, 2)
    assert next(event for event in events if isinstance(event, Verified)).judgement.checks[0].command == check


def test_outside_a_plan_run_the_tool_is_on_the_shelf_and_done_runs_the_check(root):
    def more(**arguments):
        return call("more", tool="plan", arguments=arguments)

    store(root, A)
    done = more(action="done", name="p", id="1")
    script = [more(action="list"), done, [put("a"), done], more(action="show"), "Done."]
    result, requests = solve(root, script, no_check=True)
    assert "plan" not in tool_names(requests[0])
    assert (said(requests[1]), "not done" in said(requests[2])) == ("p: 0 of 1 done. Letters", True)
    assert "[x] 1. Write a" in said(requests[4])
    assert result.plan.steps[0].run == result.run
    assert plans.prune(root) == ([], ["p"])


def test_a_model_cannot_pass_a_step_by_a_check_that_it_put_there(root):
    store(root, A)
    swap = call("plan", action="change", name="p", steps=[{"id": "1", "check": ""}])
    result, requests = solve(root, [[swap, call("plan", action="done", id="1")], "Done."], no_check=True)
    assert ("only the user" in said(requests[1]), result.plan.steps) == (True, (replace(A, check=""),))


def test_minimal_plans_in_prose_in_an_empty_folder(tmp_path):
    options = {"plan_first": True, "no_check": True, "minimal": True}
    result, requests = solve(tmp_path, ["1. Write a\n   check: `grep a a`"], "letters", **options)
    assert (tool_names(requests[0]), "numbered list" in said(requests[0])) == (["sh"], True)
    result, _ = go_on(result, [call("sh", command="echo a > a"), "Done."])
    assert (result.plan.steps[0].status, len(result.checkpoints)) == ("done", 1)


def chat(root, server):
    options = {"model": "chat:scripted", "base_url": server.url, "no_check": True}
    return closing(Conversation(root, options, lambda event: None, None))


def test_a_conversation_drafts_and_another_carries_out(root):
    with ModelServer(["Hello.", CREATE, "Planned."]) as server, chat(root, server) as first:
        first.say("hi")
        assert first.say("write a", plan_first=True).awaits_approval
    assert "plan" in tool_names(server.requests[1])
    with ModelServer(["Nothing to do.", put("a"), "Done.", "Hello."]) as server, chat(root, server) as second:
        review = second.say("go", plan="p")
        assert "Step 1 is not done" in said(server.requests[1])
        assert (review.stopped, statuses(root), len(review.checkpoints)) == ("done", ["done"], 1)
        assert second.say("thanks").stopped == "done"
        second.apply()
    assert plans.prune(root) == (["p"], [])


def test_in_a_conversation_an_idle_model_gets_stuck_and_a_message_sets_the_plan_aside(root):
    with (
        ModelServer([CREATE, "Planned.", "No.", "No.", "Hello.", put("a"), "Done."]) as server,
        chat(root, server) as c,
    ):
        c.say("write a", plan_first=True)
        assert (c.resume().stopped, statuses(root)) == ("stuck", ["doing"])
        assert c.say("hi").stopped == "done"
        c.say("use small letters", plan="p")
    assert "use small letters" in json.dumps(server.requests[5]["messages"][-1])
    assert statuses(root) == ["done"]
