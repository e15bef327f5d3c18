"""A store that is damaged, or that a newer smolforge wrote."""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from faults.support import AFTER, BEFORE, answer, cli, doctor_on_store, files, states, stored
from projects import contents

COMMANDS = ("list", "apply last", "gc --older-than 0 --unapplied", "search request", "run go --no-check")


def execute(home, statement, *values):
    with closing(sqlite3.connect(home / "events.db", isolation_level=None)) as db:
        db.execute(statement, values)


def follow(advice):
    """Run the commands in what the doctor said."""
    if not shutil.which("sqlite3"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("sqlite3 is not installed")
    commands = re.findall(r"(?m)^ +((?:cd|sqlite3) .*)", advice)
    assert commands, advice
    subprocess.run("\n".join(commands), shell=True, capture_output=True)


def assert_refused(home, project, words, commands):
    before = contents(home)
    for command in commands:
        status, _, err = cli(*command.split(), cwd=project)
        assert status == 2 and words in err, (command, err)
    is_fit, advice = doctor_on_store()
    assert (is_fit, contents(home), files(project)) == (False, before, BEFORE)
    return advice


def test_a_store_from_a_newer_version_is_not_touched(home, project, run):
    execute(home, "PRAGMA user_version = 2")
    written = (home / "events.db").stat().st_mtime_ns
    assert "Upgrade" in assert_refused(home, project, "written by a newer smolforge. Upgrade", COMMANDS)
    assert (home / "events.db").stat().st_mtime_ns == written


def test_garbage_is_never_overwritten_and_the_doctor_gives_a_way_on(home, project, run):
    (home / "events.db").write_bytes(garbage := b"not a database" * 1000)
    follow(assert_refused(home, project, "is damaged (file is not a database), and is left as it is", COMMANDS))
    assert (states(), (home / "damaged/events.db").read_bytes()) == ({}, garbage)


def test_what_is_left_of_a_truncated_store_can_be_saved(home, project, run):
    execute(home, "INSERT INTO events VALUES (NULL, 'later', 0, 'Notice', json_object('text', ?))", "x" * 100_000)
    os.truncate(home / "events.db", (home / "events.db").stat().st_size - 40_960)
    follow(assert_refused(home, project, "is damaged", COMMANDS[:2]))
    assert (cli("apply", run)[0], files(project)) == (0, AFTER)


def assert_usable(run, project):
    assert run in [hit["run"] for hit in answer("search", "--all", "request")["runs"]]
    assert answer("gc", "--older-than", "0")["freed_bytes"] == 0
    assert (cli("apply", run)[0], files(project)) == (0, AFTER)


@pytest.mark.parametrize(
    ("kind", "damage"),
    [("RunStarted", "body = substr(body, 1, 30)"), ("ChecksChosen", "body = CAST(x'7bff00' AS TEXT)")],
)
def test_one_bad_row_costs_one_run_at_most(home, project, run, kind, damage):
    other = stored(project, {"b.txt": "other\n"})
    execute(home, f"UPDATE events SET {damage} WHERE run = ? AND type = ?", other, kind)
    status, _, err = cli("apply", other)
    assert status == 2 and f"Run {other} cannot be read" in err and "Other runs are not affected" in err
    assert states() == {run: "ready", other: "damaged" if kind == "RunStarted" else "ready"}
    assert_usable(run, project)
    follow(doctor_on_store()[1])
    assert other not in states() if kind == "RunStarted" else "+other" in cli("diff", other)[1]


def test_an_event_of_a_newer_version_costs_one_run(home, project, run):
    other = stored(project, {"b.txt": "other\n"})
    execute(home, "INSERT INTO events VALUES (NULL, ?, 0, 'Novel', '{}')", other)
    status, _, err = cli("show", other)
    assert status == 2 and "newer smolforge" in err
    assert f"run {other}: a newer smolforge has added to it. Upgrade." in doctor_on_store()[1]
    assert_usable(run, project)


@pytest.mark.parametrize("lost", ["", "snapshots/objects"])
def test_a_run_whose_files_are_gone_says_so_and_keeps_its_log(home, project, run, lost):
    other = stored(project, {"b.txt": "other\n"})
    shutil.rmtree(home / "runs" / other / lost)
    for command in ("apply", "resume"):
        status, _, err = cli(command, other)
        assert (status, files(project)) == (2, BEFORE) and "a new" in err, err
    advice = doctor_on_store()[1]
    assert f"smolforge replay {other}" in advice and run not in advice
    assert "a request" in cli("replay", other)[1]
    assert_usable(run, project)
