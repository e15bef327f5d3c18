"""An apply or undo that is killed, or that meets another."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from faults.support import AFTER, BEFORE, LINES, answer, cli, files, states, stored
from projects import commit, git, swap

import smolforge
from smolforge import UsageError, selections

# The real command, which is killed just before the Nth thing that it does to the folder, its journal, git or the log.
MORTAL = """
import itertools, os, signal, sys
from smolforge.cli import main
from smolforge.store import Store

steps, last, append = itertools.count(), int(sys.argv.pop(1)), Store.append

def step():
    if next(steps) == last:
        os.kill(os.getpid(), signal.SIGKILL)

def hook(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir"):
        step()
    elif event == "subprocess.Popen" and {"commit", "update-index"}.intersection(arguments[1]):
        step()

Store.append = lambda *arguments: (step(), append(*arguments))
sys.addaudithook(hook)
main()
"""


def is_killed(step, *arguments):
    done = subprocess.run([sys.executable, "-c", MORTAL, str(step), *arguments], capture_output=True, text=True)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return bool(done.returncode)


def state():
    return smolforge.list_runs()[0].state


@pytest.fixture
def saved(project, home, tmp_path):
    """Keeps the folder and the store as they are now, and gives a function that brings them back."""
    numbers = count()

    def save():
        copies = {folder: tmp_path / f"saved{next(numbers)}" for folder in (project, home)}
        for folder, copy in copies.items():
            shutil.copytree(folder, copy, symlinks=True)

        def restore():
            for folder, copy in copies.items():
                shutil.rmtree(folder)
                shutil.copytree(copy, folder, symlinks=True)

        return restore

    return save


@pytest.mark.parametrize("command", ["apply", "apply --commit", "undo"])
def test_after_a_kill_at_any_step_both_apply_and_undo_work(project, run, saved, command):
    result, commits = smolforge.load(run), "--commit" in command
    if commits:
        commit(project)
    if command == "undo":
        result.apply()
    start, seen = saved(), []
    while is_killed(len(seen), *command.split(), run):
        seen.append(files(project))
        killed = saved()

        result.apply(commit=commits)
        assert (files(project), state()) == (AFTER, "applied"), len(seen)
        if commits:
            assert (git(project, "rev-list", "--count", "HEAD"), git(project, "status", "--short")) == ("2\n", "")
        result.undo()
        assert (files(project), state()) == (BEFORE, "ready"), len(seen)

        killed()
        if len(seen) > 1 or command == "undo":  # before its first step, an apply has left nothing to undo
            result.undo()
        assert (files(project), state(), (project / "new").exists()) == (BEFORE, "ready", False), len(seen)
        with pytest.raises(UsageError, match="nothing to undo"):
            result.undo()
        start()
    assert BEFORE in seen and AFTER in seen and any(each not in (BEFORE, AFTER) for each in seen)


def kill_before_the_log(project, run):
    step = next(step for step in count() if not is_killed(step, "apply", run) or files(project) == AFTER)
    assert state() == "ready", step


def test_undo_after_a_kill_before_the_log_keeps_later_edits_and_earlier_applies(project, run):
    selections.apply(run, ["b.txt"], force=True)
    kill_before_the_log(project, run)
    swap(project / "a.txt", "line 9\n", "mine\n")
    mine = BEFORE | {"a.txt": LINES.replace("line 9\n", "mine\n")}
    assert answer("undo", run)["changed"] == ["a.txt", "new/c.txt", "old/gone.txt"]
    assert files(project) == mine | {"b.txt": "two\n"}
    assert answer("undo", run)["changed"] == ["b.txt"]
    assert files(project) == mine


def test_discarding_takes_out_what_a_killed_apply_left(project, run):
    assert is_killed(4, "apply", run) and files(project) not in (BEFORE, AFTER)
    assert (cli("discard", run)[0], files(project)) == (0, BEFORE)


@pytest.mark.parametrize("again", ["b.txt", "new/c.txt", "a.txt"])
def test_committing_a_part_does_not_bring_back_a_file_that_was_deleted_by_hand(project, run, again):
    commit(project)
    for path in ("b.txt", "new/c.txt"):
        selections.apply(run, [path], force=True)
    (project / "new/c.txt").unlink()
    assert "new/c.txt" not in answer("apply", run, "--only", again, "--force", "--commit")["changed"]
    assert (git(project, "status", "--short"), git(project, "show", "HEAD:b.txt")) == (" D new/c.txt\n", "two\n")


def at_once(*runs):
    with ThreadPoolExecutor(len(runs)) as pool:
        return list(pool.map(lambda run: cli("apply", run), runs))


def test_one_run_applied_twice_at_once_is_written_once(project, run):
    said = [out + err for _, out, err in at_once(run, run, run)]
    assert sum("Applied 4 files" in each for each in said) == 1
    assert sum("Nothing to write" in each or "in use by another smolforge" in each for each in said) == 2
    assert (files(project), states()) == (AFTER, {run: "applied"})
    assert (cli("undo", run)[0], files(project)) == (0, BEFORE)


def test_of_runs_applied_at_once_those_that_fit_are_merged_and_one_that_clashes_writes_nothing(project):
    def changing(line, word):
        return stored(project, {"a.txt": LINES.replace(f"line {line}\n", f"{word}\n"), word: word})

    rivals, apart = {word: changing(2, word) for word in ("red", "blue")}, changing(15, "green")
    *outcomes, (status, _, _) = at_once(*rivals.values(), apart)
    (_, winner), ((lost, _, why), loser) = sorted(zip(outcomes, rivals, strict=True))
    assert (status, lost) == (0, 1) and "a.txt. Nothing was written" in why
    merged = LINES.replace("line 2\n", f"{winner}\n").replace("line 15\n", "green\n")
    assert files(project) == BEFORE | {"a.txt": merged, winner: winner, "green": "green"}
    assert (cli("undo", rivals[winner])[0], cli("apply", rivals[loser])[0]) == (0, 0)
    assert files(project)["a.txt"] == merged.replace(winner, loser)
