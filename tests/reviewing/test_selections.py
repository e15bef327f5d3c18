"""Applying some of a change's files."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_server import ModelServer, call
from projects import BUG, FIX, FIXED, commit, contents, git, solve, swap, write
from reviewing.support import stored

import smolforge
from smolforge import audit, checkpoints, history, pruning, runs, selections
from smolforge.events import Applied, SelectionVerified, every

NOTES = call("write", path="docs/notes.md", content="Prices are in cents.\n")


@pytest.fixture
def fixed(cart):
    steps = [[FIX, NOTES, call("checkpoint", message="Fix the sum")], "Fixed the sum and wrote notes."]
    result, _ = solve(commit(cart), steps, max_mutants=1)
    assert result.verdict == "passed"
    return result


def logged(run, kind):
    return every([event for _, event in history.timeline(run, None)], kind)


def test_a_part_that_passes_is_written_once_and_the_rest_stays_pending(cart, fixed):
    def apply(_):
        try:
            return selections.apply(fixed.run, ["cart.py"]).changed
        except smolforge.UsageError as error:
            assert "in use" in str(error)
            return ()

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(apply, range(3))) == [(), (), ("cart.py",)]
    again = selections.apply(fixed.run, ["./cart.py"])
    assert (again.verdict, again.applied, again.changed) == ("passed", True, ())
    assert (again.paths, again.left_out, again.checks[0].passed) == (("cart.py",), ("docs/notes.md",), 2)
    assert (len(logged(fixed.run, Applied)), len(logged(fixed.run, SelectionVerified))) == (1, 1)
    assert git(cart, "status", "--short") == " M cart.py\n"
    loaded = smolforge.load(fixed.run)
    assert (loaded.files, loaded.verdict, smolforge.list_runs()[0].state) == (fixed.files, "passed", "ready")
    assert [file.path for file in loaded.pending] == ["docs/notes.md"]
    assert audit.of_run(fixed.run).applied == ("cart.py",)
    assert [item.reason for item in pruning.prune(0, dry_run=True) if item.kind == "run"] == [
        "unapplied: it has work newer than its last apply"
    ]
    with runs.opened(fixed.run, runs.ignore) as run:
        assert [mark.state for mark in checkpoints.listing(run)] == ["pending"]

    assert fixed.apply() == ("docs/notes.md",)
    assert smolforge.list_runs()[0].state == "applied"
    assert (fixed.undo(), fixed.undo(), git(cart, "status", "--short")) == (("docs/notes.md",), ("cart.py",), "")


def test_the_command_refuses_a_part_that_fails_until_it_is_forced(cart, fixed):
    def cli(*arguments):
        command = [sys.executable, "-m", "smolforge", "apply", fixed.run, *arguments]
        return subprocess.run(command, cwd=cart, capture_output=True, text=True)

    refused = cli("--only", "docs/")
    assert (refused.returncode, git(cart, "status", "--short")) == (1, "")
    assert "FAILED  1 of 2 failed" in refused.stdout and "--force" in refused.stdout
    forced = cli("--only", str(cart / "docs"), "--force", "--commit", "--json")
    found = json.loads(forced.stdout)
    assert (forced.returncode, found["verdict"], found["changed"]) == (0, "failed", ["docs/notes.md"])
    assert "Still pending: cart.py" in forced.stderr and BUG in (cart / "cart.py").read_text()
    message = git(cart, "log", "-1", "--format=%B")
    assert "smolforge verdict: failed" in message and "Fixed the sum" not in message
    assert cli("--force").returncode == 2

    assert cli("--only", "cart.py", "--commit").returncode == 0
    assert git(cart, "show", "--format=", "--name-only") + git(cart, "status", "--short") == "cart.py\n"
    assert smolforge.list_runs()[0].state == "applied"


def test_a_revision_goes_on_from_a_partial_apply_and_the_rest_can_be_discarded(cart, fixed):
    with runs.opened(fixed.run, runs.ignore) as run:
        tree = run.log.events[-1].tree
    selections.apply(fixed.run, ["cart.py"], tree=tree)
    with ModelServer([call("edit", path="cart.py", old="The sum", new="The total"), "Done."]) as server:
        revised = fixed.revise("say total", base_url=server.url)
    assert audit.of_run(fixed.run).applied == ()
    with pytest.raises(smolforge.UsageError, match="revised since"):
        selections.apply(fixed.run, ["cart.py"], tree=tree)
    assert selections.apply(fixed.run, ["cart.py"]).changed == ("cart.py",)
    revised.discard()
    text = (cart / "cart.py").read_text()
    assert FIXED in text and "The total" in text and not (cart / "docs").exists()


def test_acceptance_tests_that_are_left_out_do_not_count_as_removed(cart):
    test = "from cart import subtotal\n\ndef test_more():\n    assert subtotal([(2, 2)]) == 4\n"
    steps = [call("write", path="tests/test_more.py", content=test), "Written.", FIX, "Done."]
    result, _ = solve(cart, steps, tests_first=True, max_mutants=1)
    assert [file.path for file in result.files] == ["cart.py", "tests/test_more.py"]
    part = selections.apply(result.run, ["cart.py"])
    assert (part.verdict, part.findings, part.changed) == ("passed", (), ("cart.py",))


def test_modes_links_deletions_and_bad_choices(tmp_path):
    def change(copy):
        (copy / "gone").unlink()
        (copy / "turned").unlink()
        write(copy, {"turned/inner": "x", "run.sh": "ls\n", "mine": "theirs\n"})
        (copy / "run.sh").chmod(0o755)
        (copy / "link").symlink_to("run.sh")

    root = write(tmp_path / "app", {"gone": "1", "turned": "2", "mine": "3\n"})
    run = stored(root, change)
    swap(root / "mine", "3", "4")
    before = contents(root)
    for paths, complaint in (([], "No file"), (["../x"], "Not part"), ([""], "Not part"), (["turned/inner"], "both")):
        with pytest.raises(smolforge.UsageError, match=complaint):
            selections.apply(run, paths, force=True)
    with pytest.raises(smolforge.ConflictError):
        selections.apply(run, ["mine", "gone"], force=True)
    unchecked = selections.apply(run, ["gone"])
    assert (unchecked.verdict, unchecked.applied, contents(root)) == ("unverified", False, before)
    selections.apply(run, ["gone", "run.sh", "link", "turned"], force=True)
    assert contents(root) == {"mine": b"4\n", "run.sh": b"ls\n", "link": b"ls\n", "turned/inner": b"x"}
    assert (root / "link").is_symlink() and (root / "run.sh").stat().st_mode & 0o100


def test_choosing_a_file_again_does_not_bring_back_another_that_was_deleted(tmp_path):
    root = write(tmp_path / "app", {"a": "1"})
    run = stored(root, lambda copy: write(copy, {"b": "2", "c": "3", "d": "4"}))
    for path in "bc":
        selections.apply(run, [path], force=True)
    (root / "c").unlink()
    again = selections.apply(run, ["b"], force=True)
    assert (again.applied, again.changed, contents(root)) == (True, (), {"a": b"1", "b": b"2"})
