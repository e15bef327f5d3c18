"""Whole runs on a machine where bubblewrap is missing or broken."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from model_server import ModelServer, call
from projects import FIX, commit, solve, write
from sandboxes.rigs import landlock
from sandboxes.support import script


@pytest.fixture(autouse=True)
def available(request):
    landlock(request)


@pytest.mark.parametrize("reason", ["is not on PATH", "uid map: Permission denied"])
def test_the_main_job_runs_on_landlock_and_says_so(cart, tmp_path, monkeypatch, reason):
    (programs := tmp_path / "programs").mkdir()
    for name in ("git", "rm", "chmod"):
        (programs / name).symlink_to(shutil.which(name))
    if "denied" in reason:
        script(programs / "bwrap", f"echo 'bwrap: setting up {reason}' >&2; exit 1")
    monkeypatch.setenv("PATH", str(programs))

    def cli(*arguments):
        command = [sys.executable, "-m", "smolforge", *arguments]
        return subprocess.run(command, cwd=cart, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=200)

    with ModelServer([FIX, "Fixed."]) as server:
        model = ("--model", "chat:scripted", "--base-url", server.url)
        run, doctor = cli("run", "fix the failing test", *model), cli("doctor", *model)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Sandbox: landlock" in run.stdout and "✓ sandbox   landlock" in doctor.stdout
    for output in (run.stdout, doctor.stdout):
        assert reason in output and "holds: reads, writes" in output.lower()


def test_narrowing_holds(cart):
    commit(write(cart, {"notes.txt": "marker-text\n", "setup.cfg": "# kept\n"}))
    blob = subprocess.check_output(["git", "-C", cart, "rev-parse", "HEAD:notes.txt"], text=True).strip()
    look = f"cat notes.txt {cart}/notes.txt; git cat-file -p {blob}; grep -rs marker-tex[t] ..; echo x > setup.cfg"
    steps = [call("sh", command=look), FIX, "Fixed."]
    result, requests = solve(cart, steps, sandbox="landlock", read=["tests/", "setup.cfg"], write=["cart.py"])
    assert result.verdict == "passed" and "setup.cfg" not in result.diff
    assert "Permission denied" in str(requests[1]) and "marker-text" not in str(requests)
    assert not any(gap.startswith("--read") for gap in result.sandbox.not_enforced)


def test_an_ordinary_user_needs_no_privilege():
    """Root runs the contract again as nobody, who needs a Python outside root's home."""
    wanted = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
    if os.getuid() or not os.path.exists("/usr/bin/python3") or subprocess.call(["/usr/bin/python3", "-c", wanted]):
        pytest.skip("already an ordinary user, or the system has no such Python")
    top = Path(__file__).parents[2]
    as_nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    if subprocess.call(["test", "-r", pytest.__file__, "-a", "-r", __file__], **as_nobody):
        pytest.skip("nobody cannot read this checkout")
    env = {"PATH": os.defpath, "HOME": "/nonexistent", "PYTHONPATH": f"{top}/src:{Path(pytest.__file__).parents[1]}"}
    command = ["/usr/bin/python3", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "landlock-1 and not killed"]
    command.append("tests/sandboxes/test_contract.py")
    done = subprocess.run(command, cwd=top, env=env, capture_output=True, text=True, timeout=200, **as_nobody)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
