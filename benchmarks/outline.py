"""Plants bugs in Django, runs its tests, and reports how often the outline holds the faulty file."""

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from smolforge import syntax
from smolforge.events import CheckRun
from smolforge.outline import outline
from smolforge.sandboxes import open_backend
from smolforge.seams import Files, Mount, Sandbox, SandboxSpec
from smolforge.stacks import run_check
from smolforge.verifier.mutants import LAST_RESORT, mutations
from smolforge.workspace import Workspace

VERSION = "5.2.7"
NEEDS = ("asgiref==3.9.1", "sqlparse==0.5.3")
REQUEST = "fix the failing test"
TESTS_PER_DRAW = 30
TRIES_PER_DRAW, BUGS_PER_DRAW = 5, 2
SECONDS_PER_RUN = 6

# Runs a seeded sample of one test module. Given a file name, it writes there the lines that the tests executed.
DRIVER = """\
import json, os, random, runpy, sys, unittest

module, seed, count, record = sys.argv[1:]
root, lines = os.getcwd(), {}
sys.path[:1] = [root + "/tests", root]
import django.test.runner as runner

load, run = runner.DiscoverRunner.load_tests_for_label, unittest.TestCase.run

def sample(*arguments):
    tests = list(runner.iter_test_cases(load(*arguments)))
    chosen = random.Random(seed).sample(range(len(tests)), min(int(count), len(tests)))
    return unittest.TestSuite(tests[index] for index in sorted(chosen))

def on_line(frame, event, argument):
    lines.setdefault(frame.f_code.co_filename, set()).add(frame.f_lineno)
    return on_line

def on_call(frame, event, argument):
    code = frame.f_code
    return on_line if code.co_flags & 1 and code.co_filename.startswith(root + "/django/") else None

def traced(*arguments):
    sys.settrace(on_call)
    try:
        return run(*arguments)
    finally:
        sys.settrace(None)

runner.DiscoverRunner.load_tests_for_label = sample
unittest.TestCase.run = traced if record else run
sys.argv = ["runtests.py", module, "--parallel=1", "--noinput"]
try:
    runpy.run_path(root + "/tests/runtests.py", run_name="__main__")
finally:
    if record:
        with open(record, "w") as file:
            json.dump({os.path.relpath(path): sorted(found) for path, found in lines.items()}, file)
"""


def fetch(scratch: Path) -> Path:
    project, python = scratch / f"django-{VERSION}", scratch / "venv/bin/python"
    if not (scratch / "ready").exists():
        scratch.mkdir(parents=True, exist_ok=True)
        archive, pip = scratch / f"django-{VERSION}.tar.gz", [sys.executable, "-m", "pip", "-q"]
        if not archive.exists():
            wanted = ["--no-deps", "--no-binary", "django", f"django=={VERSION}"]
            subprocess.run([*pip, "download", "-d", scratch, *wanted], check=True)
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
        subprocess.run([*pip, "--python", python, "install", *NEEDS], check=True)
        (scratch / "venv/driver.py").write_text(DRIVER)
        with closing(Workspace.create(project, scratch / "workspace")) as workspace:
            (scratch / "ready").write_text(workspace.snapshot())
        subprocess.run([python, "-m", "compileall", "-qq", project / "django"], check=False)
    return project


@contextmanager
def changed(path: Path, text: str) -> Iterator[None]:
    before, stat = path.read_bytes(), path.stat()
    path.write_text(text)
    try:
        yield
    finally:
        path.write_bytes(before)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # so that its compiled form holds again


def draw(sandbox: Sandbox, files: Files, project: Path, seed: str, used: set[str]) -> list[dict]:
    """A random test module; then random files that it executes, each with a random fault on an executed line."""
    chance = random.Random(seed)
    modules = [p for p in files.paths if p.startswith("tests/") and p.count("/") > 1 and p.endswith(".py")]
    module = chance.choice([p for p in modules if p.rpartition("/")[2].startswith("test")])
    label = module.removeprefix("tests/").removesuffix(".py").replace("/", ".")

    def run(record: str) -> CheckRun:
        words = ["python", "-B", f"{project.parent}/venv/driver.py", label, seed, str(TESTS_PER_DRAW), record]
        return run_check(sandbox, files, None, shlex.join(words), SECONDS_PER_RUN)

    clean = run("/tmp/executed.json")
    if clean.exit or not clean.tests:
        return []
    executed = json.loads(sandbox.read("/tmp/executed.json", 2**24))
    paths = sorted(executed.keys() - used)
    chance.shuffle(paths)
    bugs, tries = [], 0
    for path in paths:
        source = syntax.load(files, path)
        faults = [m for m in mutations([(source, set(executed[path]))], seed) if m.rank != LAST_RESORT]
        if not faults:
            continue
        fault, tries = chance.choice(faults), tries + 1
        with changed(project / path, fault.text()):
            check = run("")
        if failed := [test for test in check.tests or () if test.status == "failed" and not check.limit]:
            failures = check.output + "".join(f"\n{test.id}\n{test.message}" for test in failed)  # as in briefing.py
            where = {"path": path, "line": fault.mutant.line, "text": fault.text()}
            bugs.append({**where, "module": module, "failures": failures})
        if len(bugs) == BUGS_PER_DRAW or tries == TRIES_PER_DRAW or check.limit:
            break
    return bugs


def stored(scratch: Path, seed: int) -> list[list[dict]]:
    ledger = scratch / f"draws-{seed}.jsonl"
    return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []


def plant(scratch: Path, project: Path, files: Files, seed: int, count: int, seconds: float) -> None:
    draws, end, venv = stored(scratch, seed), time.monotonic() + seconds, scratch / "venv"
    spec = SandboxSpec(project, project, (Mount(venv, venv),), path=(f"{venv}/bin",))
    with closing(open_backend("auto")(spec)) as sandbox:
        while sum(map(len, draws)) < count and time.monotonic() < end:
            used = {bug["path"] for bugs in draws for bug in bugs}
            draws.append(draw(sandbox, files, project, f"{seed}:{len(draws)}", used))
            with (scratch / f"draws-{seed}.jsonl").open("a") as ledger:
                print(json.dumps(draws[-1]), file=ledger)
    print(f"Seed {seed}: {sum(map(len, draws))} of {count} bugs, from {len(draws)} draws.")


def rank(workspace: Workspace, base: str, bugs: list[dict], tokens: int) -> None:
    rows, seconds = [], []
    with tempfile.TemporaryDirectory() as home:
        for bug in bugs:
            files = workspace.files(workspace.derive(base, {bug["path"]: bug["text"].encode()}))
            began = time.perf_counter()
            found = outline(files, REQUEST, bug["failures"], tokens, Path(home))
            seconds.append(time.perf_counter() - began)
            place = found.paths.index(bug["path"]) + 1 if bug["path"] in found.paths else 0
            named = bug["path"] in bug["failures"]
            rows.append((place, named, f"\n{bug['path']}\n " in found.text, len(found.paths)))
            print(f"{place or '-':>3} {'named' if named else '':5} {bug['path']}:{bug['line']}  {bug['module']}")
    figures = {
        "in the outline": [place > 0 for place, *_ in rows],
        "  where the output does not name it": [place > 0 for place, named, *_ in rows if not named],
        "shown with definitions": [detailed for _, _, detailed, _ in rows],
        "first": [place == 1 for place, *_ in rows],
        "in the first five": [0 < place <= 5 for place, *_ in rows],
        "named in the output": [named for _, named, *_ in rows],
    }
    listed = statistics.median(row[3] for row in rows)
    print(f"\n{len(bugs)} bugs, {len(files.paths):,} files, a median of {listed:.0f} of them in {tokens} tokens")
    for name, hits in figures.items():
        print(f"{name:38}{sum(hits):3} of {len(hits):<4}{sum(hits) / max(len(hits), 1):.0%}")
    print(f"cold {seconds[0]:.2f} s, warm {statistics.median(seconds[1:] or seconds):.2f} s (median)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("plant", "rank"))
    parser.add_argument("scratch", type=Path, help="a folder for Django, its environment and the planted bugs")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--bugs", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=3600, help="stop planting then; a later call goes on")
    parser.add_argument("--tokens", type=int, default=1000)
    given = parser.parse_args()
    scratch = given.scratch.resolve()
    project, base = fetch(scratch), (scratch / "ready").read_text()
    with closing(Workspace.open(scratch / "workspace")) as workspace:
        if given.action == "plant":
            plant(scratch, project, workspace.files(base), given.seed, given.bugs, given.seconds)
        elif bugs := [bug for bugs in stored(scratch, given.seed) for bug in bugs][: given.bugs]:
            rank(workspace, base, bugs, given.tokens)
        else:
            parser.error(f"There are no bugs for seed {given.seed}. Run `plant` first.")


if __name__ == "__main__":
    main()
