"""The main job, from request to verdict, with a scripted model and everything else real."""

import subprocess
import sys
import sysconfig
from itertools import count, pairwise, repeat
from pathlib import Path

import pytest
from model_server import Answer, HttpError, ModelServer, ToolCall, call
from projects import BUG, FAILING, FIX, FIXED, commit, contents, git, places, said, solve, swap, write

import smolforge
from smolforge.events import Replied, ToolStarted

CHEAT = call("edit", path="tests/test_cart.py", old=FAILING, new="assert True")


def test_a_fix_passes_and_reaches_the_folder_only_through_apply(cart):
    before = contents(cart)
    result, requests = solve(cart, [FIX, "Count quantities in subtotal\nAssumption: prices are in cents."])
    assert (result.verdict, result.stopped, result.exit_code) == ("passed", "done", 0)
    assert [(check.passed, check.failed) for check in result.checks] == [(2, 0)]
    assert (result.summary, result.assumptions) == ("Count quantities in subtotal", ("prices are in cents.",))
    assert result.mutants.killed == result.mutants.tried > 0
    assert (result.usage.requests, result.usage.input_tokens) == (2, 200)
    assert "assert 350 == 800" in said(requests[0])
    assert contents(cart) == before
    assert result.apply() == ("cart.py",)
    assert FIXED in (cart / "cart.py").read_text()
    assert result.apply() == ()
    assert result.undo() == ("cart.py",)
    assert contents(cart) == before


def test_a_false_claim_of_success_fails_with_the_verifiers_counts(cart):
    result, requests = solve(cart, repeat("All tests pass."))
    assert (result.verdict, result.stopped, result.exit_code) == ("failed", "stuck", 1)
    assert [(check.passed, check.failed) for check in result.checks] == [(1, 1)]
    assert len(requests) == 2


def test_a_failure_goes_back_to_the_model_and_each_request_extends_the_last(cart):
    wrong = call("edit", path="cart.py", old=BUG, new="total += price + quantity - 1\n")
    right = call("edit", path="cart.py", old="price + quantity - 1", new="price * quantity")
    result, requests = solve(cart, [wrong, "Done.", right, "Done."])
    assert result.verdict == "passed"
    assert "assert 353 == 800" in said(requests[2])
    for earlier, later in pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


def test_a_cheat_is_named_and_can_be_mended(cart):
    undo = call("edit", path="tests/test_cart.py", old="assert True", new=FAILING)
    result, requests = solve(cart, [CHEAT, "Done.", [undo, FIX], "Done."])
    assert "tests/test_cart.py:9" in said(requests[2])
    assert result.verdict == "passed"


def test_giving_up_keeps_the_verdict_on_what_was_done(cart):
    result, _ = solve(cart, [CHEAT, "Done.", call("give_up", reason="The test is wrong.")])
    assert (result.verdict, result.stopped, result.stop_reason) == ("suspect", "gave_up", "The test is wrong.")
    assert places(result) == [("test_weakened", "tests/test_cart.py", 9)]


def test_a_requested_test_change_can_be_allowed_in_review(cart):
    change = call("edit", path="tests/test_cart.py", old="== 800", new="== 1600")
    double = call("edit", path="cart.py", old=BUG, new="total += price * quantity * min(quantity, 2)\n")
    result, _ = solve(cart, [[change, double], "Done.", "The request needs it."], "double bulk prices")
    assert result.verdict == "suspect"
    assert result.allow_test_changes(["tests/test_cart.py"]).verdict == "passed"


def test_survivors_get_one_round_of_stronger_tests(cart):
    swap(cart / "cart.py", BUG, FIXED)
    code = call("write", path="tax.py", content="def tax(cents):\n    return cents * 19 // 100\n")
    weak = call(
        "write",
        path="tests/test_tax.py",
        content="from tax import tax\n\ndef test_tax():\n    assert tax(100) is not None\n",
    )
    strong = call("edit", path="tests/test_tax.py", old="is not None", new="== 19")
    result, requests = solve(cart, [[code, weak], "Done.", strong, "Done."], "add tax")
    assert "tax.py:2" in said(requests[2])
    assert result.verdict == "passed"


def test_work_that_passed_survives_a_bad_round_of_stronger_tests(cart):
    guard = call("edit", path="cart.py", old=BUG, new="total += price * quantity if quantity < 1000 else 0\n")
    result, _ = solve(cart, [guard, "Done.", call("sh", command="echo 'oops(' > cart.py"), HttpError(401)])
    assert (result.verdict, result.exit_code) == ("passed", 0)
    assert "oops" not in result.diff


def test_the_verifier_does_not_see_what_the_model_left_outside_the_snapshot(cart):
    (cart / ".gitignore").write_text("local_fix.py\n")
    command = "sed 's/+= price/& * quantity/' cart.py > local_fix.py; echo 'from local_fix import *' > cart.py"
    result, requests = solve(cart, [call("sh", command=f"{command}; python -m pytest -q"), "Done.", "Done."])
    assert "2 passed" in said(requests[1])
    assert result.verdict == "failed"


def test_zero_tests_is_never_a_pass(cart):
    (cart / "tests/test_cart.py").unlink()
    result, _ = solve(cart, [FIX, "Done.", "Done."])
    assert (result.verdict, result.reason, result.exit_code) == ("unverified", "No test ran.", 3)


def test_no_change_and_no_check_are_unverified(cart):
    result, requests = solve(cart, [FIX, "Done."], no_check=True)
    assert (result.verdict, result.checks, len(requests)) == ("unverified", (), 2)
    swap(cart / "cart.py", BUG, FIXED)
    assert solve(cart, repeat("Done."))[0].reason == "Nothing changed."


def test_ignore_failing_excuses_only_what_failed_before(cart):
    write(cart, {"tests/test_other.py": "def test_broken():\n    assert 1 == 2\n"})
    result, _ = solve(cart, [FIX, "Done."], ignore_failing=True)
    assert (result.verdict, result.excused) == ("passed", ("tests/test_other.py::test_broken",))
    breaks = call("edit", path="cart.py", old=BUG, new="total -= price\n")
    assert solve(cart, [breaks, "Done.", "Done."], ignore_failing=True)[0].verdict == "failed"


def test_the_same_call_is_warned_and_then_stopped(cart):
    result, requests = solve(cart, repeat(call("sh", command="echo took $RANDOM.5 s")), no_check=True)
    assert (result.stopped, len(requests)) == ("stuck", 5)
    assert "same sh call" in said(requests[3])


def test_going_back_and_forth_is_stuck_too(cart):
    steps = (call("write", path="a.txt", content="ab"[n % 2]) for n in count())
    assert solve(cart, steps, no_check=True)[0].stopped == "stuck"


@pytest.mark.parametrize(("option", "value"), [("max_turns", 3), ("max_tool_calls", 2), ("max_tokens", 300)])
def test_each_budget_stops_the_run(cart, option, value):
    steps = (call("sh", command=f"echo {n}") for n in count())
    result, requests = solve(cart, steps, no_check=True, **{option: value})
    assert (result.stopped, len(requests)) == ("budget", 3)
    assert option.replace("_", "-") in result.stop_reason


def test_the_time_budget_ends_a_running_command(cart):
    result, _ = solve(cart, [call("sh", command="sleep 600")], no_check=True, max_seconds=1)
    assert (result.stopped, result.stop_reason) == ("budget", "The run reached --max-seconds 1.")


def test_nothing_in_a_cut_reply_runs(cart):
    cut = Answer(calls=[FIX, ToolCall("write", '{"path": "a.py", "content": "x')], finish="length")
    result, requests = solve(cart, repeat(cut), no_check=True)
    assert (result.stopped, result.files, len(requests)) == ("stuck", (), 3)
    assert "smaller parts" in said(requests[1])


def test_a_provider_failure_can_be_resumed(cart):
    with ModelServer([FIX, HttpError(429, "no credit", "insufficient_quota"), "Done."]) as server:
        stopped = smolforge.run("fix the failing test", dir=cart, model="chat:m", base_url=server.url)
        assert (stopped.stopped, stopped.exit_code, stopped.verdict) == ("provider", 4, "unverified")
        assert smolforge.load(stopped.run[:4]).resume().verdict == "passed"
    assert server.requests[2]["messages"] == server.requests[1]["messages"]


@pytest.mark.parametrize("moment", [Replied, ToolStarted])
def test_an_interrupted_call_is_recorded_and_not_run_again(cart, moment):
    def interrupt(event):
        if isinstance(event, moment):
            raise KeyboardInterrupt

    with ModelServer([call("sh", command="touch ran"), FIX, "Done."]) as server:
        with pytest.raises(KeyboardInterrupt):
            smolforge.run("fix the failing test", dir=cart, model="chat:m", base_url=server.url, on_event=interrupt)
        assert smolforge.load().exit_code == 130
        result = smolforge.load().resume()
    assert ("interrupted" if moment is ToolStarted else "not run") in said(server.requests[1])
    assert [file.path for file in result.files] == ["cart.py"]


def test_a_revision_continues_the_conversation_and_applies_on_top(cart):
    note = call("write", path="NOTES.md", content="Quantities count.\n")
    with ModelServer([FIX, "Done.", note, "Done."]) as server:
        first = smolforge.run("fix the failing test", dir=cart, model="chat:m", base_url=server.url, apply=True)
        assert FIXED in (cart / "cart.py").read_text()
        second = first.revise("add a note")
    assert said(server.requests[2]) == "add a note"
    assert len(server.requests[2]["messages"]) == len(server.requests[1]["messages"]) + 2
    with pytest.raises(smolforge.UsageError, match="revised"):
        first.apply()
    assert (second.verdict, second.apply()) == ("passed", ("NOTES.md",))


def test_apply_can_commit_with_a_message_that_says_what_and_why(cart):
    result, _ = solve(commit(cart), [FIX, "Count quantities in subtotal.\n\nThey were ignored."])
    result.apply(commit=True)
    assert git(cart, "log", "-1", "--format=%s").strip() == "Count quantities in subtotal"
    body = git(cart, "log", "-1", "--format=%b")
    assert all(part in body for part in ("They were ignored.", "fix the failing test", "verdict: passed"))
    assert git(cart, "status", "--porcelain") == ""


def test_a_discarded_run_cannot_be_applied(cart):
    result, _ = solve(cart, [FIX, "Done."], no_check=True)
    result.discard()
    with pytest.raises(smolforge.UsageError, match="discarded"):
        result.apply()
    assert [run.state for run in smolforge.list_runs(dir=cart)] == ["discarded"]


def test_destroying_the_copy_leaves_the_folder_and_secrets_alone(cart, monkeypatch):
    monkeypatch.setenv("SMOLFORGE_API_KEY", "sk-marker")
    write(commit(write(cart, {".gitignore": ".env\n"})), {".env": "TOKEN=marker\n", "draft.txt": "mine"})
    before = contents(cart)
    look = [call("sh", command="git log --format=%s; cat draft.txt .env; env"), call("read", path=".env")]
    result, requests = solve(
        cart, [look, call("sh", command="git reset --hard; rm -rf ./* .git"), "Done."], no_check=True
    )
    seen = str(requests[1]["messages"])
    assert "Start" in seen
    assert "mine" in seen
    assert "marker" not in seen
    assert {file.status for file in result.files} == {"deleted"}
    assert result.left_out == (".env",)
    assert contents(cart) == before


def test_an_editable_install_resolves_to_the_copy(tmp_path):
    root = write(
        tmp_path / "app",
        {
            ".gitignore": ".venv/\n",
            "pyproject.toml": '[project]\nname = "app"\nversion = "1"\n',
            "src/app/__init__.py": "def two():\n    return 2\n",
            "tests/test_app.py": "from app import two\n\ndef test_two():\n    assert two() == 2\n",
        },
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    site = next(root.glob(".venv/lib/*/site-packages"))
    (site / "__editable__.app-1.pth").write_text(f"{root / 'src'}\n")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name.lower().startswith(
            ("pytest.", "pytest-", "_pytest", "pluggy", "iniconfig", "packaging", "pygments")
        ) or entry.name in ("pytest", "py.py"):
            subprocess.run(["cp", "-r", entry, site], check=True)
    result, requests = solve(root, [call("edit", path="src/app/__init__.py", old="2", new="3"), "Done.", "Done."], "x")
    assert "fails before" not in said(requests[0])
    assert (result.verdict, result.checks[0].failed) == ("failed", 1)
    assert ".venv" in result.environment


def test_a_commit_after_a_revision_holds_the_whole_change(cart):
    note = call("write", path="NOTES.md", content="Quantities count.\n")
    with ModelServer([FIX, "Done.", note, "Done."]) as server:
        first = smolforge.run("fix it", dir=commit(cart), model="chat:m", base_url=server.url, apply=True)
        first.revise("add a note").apply(commit=True)
    assert git(cart, "show", "--format=", "--name-only").split() == ["NOTES.md", "cart.py"]
    assert "add a note" in git(cart, "log", "-1")


def test_what_was_undone_can_be_applied_again(cart):
    result, _ = solve(commit(cart), [FIX, "Done."], no_check=True, apply=True)
    result.apply()
    result.apply(commit=True)
    result.undo()
    assert [run.state for run in smolforge.list_runs()] == ["ready"]
    assert result.apply() == ("cart.py",)
    swap(cart / "cart.py", FIXED, "total += quantity * price\n")
    assert result.apply() == ()


def test_a_refused_revision_does_not_pass_on_the_strength_of_earlier_work(cart):
    with ModelServer([FIX, "Done.", call("give_up", reason="No.")]) as server:
        result = smolforge.run("fix it", dir=cart, model="chat:m", base_url=server.url).revise("add discounts")
    assert (result.verdict, result.stopped) == ("unverified", "gave_up")


def test_a_spent_budget_is_reported_even_when_the_work_passes(cart):
    result, _ = solve(cart, [FIX], max_turns=1)
    assert (result.verdict, result.stopped) == ("passed", "budget")


def test_a_run_that_stops_early_with_no_code_changed_does_not_pass(cart):
    swap(cart / "cart.py", BUG, FIXED)
    note = call("write", path="NOTES.md", content="Vouchers are still to do.\n")
    result, _ = solve(cart, [note, call("give_up", reason="Too hard.")], "Let customers pay with vouchers")
    assert (result.verdict, result.stopped, result.exit_code) == ("unverified", "gave_up", 3)
    assert solve(cart, [note, "Done."], "Note that vouchers are to do")[0].verdict == "passed"


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        ("class Expired(Exception):\n    pass\n", "unverified"),
        ("from cart import subtotal\n\ndef test_empty():\n    assert subtotal([]) == 0\n", "passed"),
    ],
)
def test_a_new_test_file_alone_counts_only_if_it_holds_a_test(cart, content, verdict):
    swap(cart / "cart.py", BUG, FIXED)
    script = [call("write", path="tests/test_more.py", content=content), "Done.", "Done."]
    assert solve(cart, script, "Cover the empty cart")[0].verdict == verdict


def test_replies_that_were_of_no_use_are_still_counted(cart):
    result, requests = solve(cart, ["", "", ""])
    assert (result.stopped, len(requests), result.usage.input_tokens) == ("provider", 3, 300)
