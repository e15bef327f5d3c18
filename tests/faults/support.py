"""The real command in a process of its own, and a change that edits, adds and deletes files."""

import json
import subprocess
import sys
from tempfile import TemporaryDirectory

from model_server import ModelServer
from projects import contents, write
from reviewing import support

from smolforge import runs
from smolforge.events import Judgement, RunEnded, SandboxReport, tree_of

COMMAND = [sys.executable, "-m", "smolforge"]
LINES = "".join(f"line {number}\n" for number in range(1, 21))
BEFORE = {"app.py": "A = 1\n", "a.txt": LINES, "b.txt": "one\n", "old/gone.txt": "gone\n"}
CHANGE = {"a.txt": LINES.replace("line 2\n", "two\n"), "b.txt": "two\n", "old/gone.txt": None, "new/c.txt": "three\n"}
AFTER = {path: text for path, text in (BEFORE | CHANGE).items() if text}


def cli(*arguments, prefix=(), **options):
    """The status, standard output and standard error."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    done = subprocess.run([*prefix, *COMMAND, *map(str, arguments)], text=True, timeout=300, **pipes | options)
    assert not any(sign in (done.stderr or "") for sign in ("Traceback (most", "Exception ignored")), done.stderr
    return done.returncode, done.stdout, done.stderr


def answer(*arguments, **options):
    """What a command that has to succeed prints as JSON."""
    status, out, err = cli(*arguments, "--json", **options)
    assert status == 0, err
    return json.loads(out)


def states(**options):
    return {run["run"]: run["state"] for run in answer("list", "--all", **options)["runs"]}


def model(server):
    return "--model", "chat:scripted", "--base-url", server.url


def files(root):
    return {path: data.decode() for path, data in contents(root).items() if not path.startswith((".git/", "filler"))}


def stored(root, change):
    """The id of a run that has ended with this change. None deletes a file."""

    def make(copy):
        write(copy, {path: text for path, text in change.items() if text})
        for path in [path for path, text in change.items() if not text]:
            (copy / path).unlink()

    run = support.stored(root, make)
    with runs.opened(run, runs.ignore) as opened:
        judgement = Judgement("unverified", "No check was run.")
        opened.log.emit(RunEnded("done", "", tree_of(opened.log.events), judgement, SandboxReport("bwrap"), 0))
    return run


def doctor_on_store(**options):
    """Whether the doctor finds the store fit, and what it says of it."""
    with ModelServer([]) as server, TemporaryDirectory() as empty:
        out = cli("doctor", "--json", "-C", empty, *model(server), **options)[1]
    return next((each["ok"], each["detail"]) for each in json.loads(out)["diagnoses"] if each["subject"] == "store")
