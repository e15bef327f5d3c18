"""Disks that are full or read-only. Each is a real mount, in a namespace of the test's own."""

import subprocess
import sys
from functools import partial

import pytest
from faults.support import AFTER, BEFORE, CHANGE, answer, cli, doctor_on_store, files, model, states, stored
from model_server import ModelServer, call
from projects import contents

# A process that is killed leaves its latest events in the WAL.
KILLED = """
import os, pathlib, sys
from smolforge.events import Continued, Settings
from smolforge.store import Store
store = Store(pathlib.Path(sys.argv[1]))
store.append(sys.argv[2], Continued(Settings(), "one more thing"))
os._exit(0)
"""


def assert_readable(run, prefix):
    for command, expected in {
        "list --all": run,
        "show": "+three",
        "diff": "+three",
        "export": "+three",
        "replay": "a request",
        "search --all request": run,
        "memory list": "",
        "gc --dry-run": "Kept",
    }.items():
        status, out, err = cli(*command.split(), prefix=prefix)
        assert status == 0 and expected in out, (command, err)


def test_a_store_that_is_full_from_the_start(disks, home, project):
    disks.small(home, 1024)
    disks.fill(home)
    with ModelServer(["Done."]) as server:
        start = partial(cli, "run", "go", "-C", project, "--no-check", *model(server), prefix=disks.prefix)
        status, _, err = start()
        assert (status, server.requests) == (2, []) and "is full. Free some space" in err
        disks.free(home)
        assert start()[0] == 3
    assert len(states(prefix=disks.prefix)) == 1


def test_a_full_store_can_be_read_and_takes_no_apply_until_there_is_space(disks, home, project, run):
    disks.small(home, 1024)
    disks.fill(home)
    assert_readable(run, disks.prefix)
    is_fit, said = doctor_on_store(prefix=disks.prefix)
    assert not is_fit and "is full" in said
    status, _, err = cli("apply", run, prefix=disks.prefix)
    assert (status, files(project)) == (2, BEFORE) and f"No space left on device ({home}" in err
    disks.free(home)
    assert (cli("apply", run, prefix=disks.prefix)[0], files(project)) == (0, AFTER)


@pytest.mark.parametrize("spare", [0, 64])
def test_a_store_that_fills_up_in_a_run_keeps_the_work_for_resume(disks, home, project, spare):
    def fill(request):
        disks.fill(home, but=spare)
        return reply(request)

    def reply(request):
        done = sum(each["role"] == "tool" and each["content"].startswith("Wrote") for each in request["messages"])
        return call("write", path=f"n{done}.txt", content="two\n") if done < 5 else "Done."

    disks.small(home, 4096)
    with ModelServer([reply, fill, *[reply] * 20]) as server:
        status, _, err = cli("run", "go", "-C", project, "--no-check", *model(server), prefix=disks.prefix)
        ((run, state),) = states(prefix=disks.prefix).items()
        assert (status, state, files(project)) == (2, "interrupted", BEFORE)
        assert ("full" in err or "space" in err) and f"smolforge resume {run}" in err
        disks.free(home)
        assert cli("resume", run, prefix=disks.prefix)[0] == 3
    assert answer("apply", run, prefix=disks.prefix)["changed"] == [f"n{number}.txt" for number in range(5)]


def test_a_project_disk_that_fills_up_in_an_apply_is_left_as_it_was(disks, project):
    """The file that is deleted makes room for the first that are written, and needs that room to come back."""
    before = BEFORE | {"old/gone.txt": "x" * 60_000}
    (project / "old/gone.txt").write_text(before["old/gone.txt"])
    large = {"b.txt": "y" * 40_000, "new/c.txt": "z" * 40_000}
    run = stored(project, CHANGE | large)
    disks.small(project, 256)
    disks.fill(project)
    status, _, err = cli("apply", run, prefix=disks.prefix)
    assert (status, files(disks.inside(project))) == (2, before) and "No space left on device" in err
    assert states() == {run: "ready"}
    disks.free(project)
    assert (cli("apply", run, prefix=disks.prefix)[0], files(disks.inside(project))) == (0, AFTER | large)


def test_a_read_only_store_can_be_read_and_says_why_it_takes_no_work(disks, home, project, run):
    disks.read_only(home)
    assert_readable(run, disks.prefix)
    with ModelServer([]) as server:
        for command in (["run", "go", *model(server)], ["resume", run], ["apply", run], ["discard", run], ["verify"]):
            status, _, err = cli(*command, "-C", project, prefix=disks.prefix)
            assert status == 2 and "read-only" in err.lower(), command
    assert files(project) == BEFORE
    is_fit, said = doctor_on_store(prefix=disks.prefix)
    assert not is_fit and "read-only" in said


def test_a_read_only_store_shows_the_last_events_of_a_killed_process(disks, home, run):
    subprocess.run([sys.executable, "-c", KILLED, home, run], check=True)
    before = contents(home / "runs"), (home / "events.db-wal").read_bytes()
    disks.read_only(home)
    assert answer("list", "--all", prefix=disks.prefix)["runs"][0]["messages"] == 2
    assert (contents(home / "runs"), (home / "events.db-wal").read_bytes()) == before


def test_an_apply_that_cannot_be_logged_is_taken_back(disks, home, project, run):
    disks.read_only(home / "events.db")
    status, _, err = cli("apply", run, prefix=disks.prefix)
    assert (status, files(project)) == (2, BEFORE) and "read-only" in err
