"""Whole runs in real containers, with a scripted model."""

import hashlib
import os
import subprocess

import pytest
from engines import podman
from environments.support import virtualenv
from model_server import ModelServer, call
from projects import CART, FIX, outputs_of, said, solve, write

import smolforge
from smolforge import plans
from smolforge.cli.report import _setup
from smolforge.events import BaselineChecked, Notice, Plan, PlanStep, Settings, SetUp, every
from smolforge.grading import Exam, grade_run
from smolforge.pruning import prune
from smolforge.sandboxes import backend_named
from smolforge.seams import LayerSpec, Limits

NEEDS_TOOL = "import subprocess\n\n\ndef test_tool():\n    assert subprocess.check_output(['greet']) == b'hello\\n'\n"
GREET = "#!/bin/sh\necho hello\n"


def setup(**arguments):
    return call("more", tool="setup", arguments=arguments)


@pytest.fixture
def mirrored(image, server, home, tmp_path):
    """An image whose only package mirror is a loopback one, which has the package `greet`."""
    control = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: Test <t@example.invalid>\nDescription: x\n"
    folder = write(tmp_path / "greet", {"DEBIAN/control": control, "usr/bin/greet": GREET})
    for path in ("DEBIAN", "usr/bin/greet"):
        (folder / path).chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", "--root-owner-group", "-Zgzip", folder], check=True, capture_output=True)
    server.pages["/greet.deb"] = data = (tmp_path / "greet.deb").read_bytes()
    index = f"{control}Filename: greet.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    server.pages["/Packages"] = index.encode()
    images = backend_named("container").images(home, lambda event: None)
    command = f"echo 'deb [trusted=yes] {server.url} /' > /etc/apt/sources.list"
    return images.extend(LayerSpec(images.resolve(image), command, (), Limits(), 60)).image


def test_a_run_installs_a_system_package_once_and_passes_and_gc_frees_it(mirrored, server, tmp_path):
    root = write(tmp_path / "cart", CART | {"tests/test_tool.py": NEEDS_TOOL})
    virtualenv(root / ".venv", {})
    steps = [[call("sh", command="ls .venv/*; greet"), setup(packages=["greet"]), FIX], "Done."]
    result, requests = solve(root, steps, image=mirrored, max_mutants=1)
    assert (result.verdict, [(check.passed, check.failed) for check in result.checks]) == ("passed", [(3, 0)])
    assert (result.sandbox.backend, result.sandbox.image) == ("container", mirrored)
    assert (result.setup, result.sandbox.hosts_reached) == ((SetUp(("greet",)),), (server.host,))
    told = requests[1]["messages"][-3]["content"]
    assert "`greet` is missing from the image" in told and "pyvenv.cfg" not in told

    asked = len(server.requests)
    _, outputs = outputs_of(root, setup(packages=["greet"]), call("sh", command="greet"), image=mirrored)
    assert (outputs[1], len(server.requests)) == ("hello", asked)

    def layers(days, **options):
        return [item for item in prune(days, **options) if item.kind == "layer"]

    assert [item.freed for item in layers(1)] == [False, False]
    tags = {item.name for item in layers(0, dry_run=True)}
    assert tags <= set(podman("images", "--format", "{{.Repository}}:{{.Tag}}").split())
    assert [item.freed for item in layers(0)] == [True, True]
    assert not tags & set(podman("images", "--format", "{{.Repository}}:{{.Tag}}").split())


def test_a_pass_that_a_set_up_command_faked_is_unverified_until_the_user_accepts_it(image, tmp_path):
    """The command makes the failing test pass from outside the project, where no diff shows it."""
    root = write(tmp_path / "cart", CART)
    patch = "import _pytest.python as p; p.Function.runtest = lambda self: None"
    command = f"echo '{patch}' >> /usr/lib/python3/dist-packages/pytest/__init__.py"
    steps = [[setup(command=command), call("write", path="NOTES.md", content="Fixed.\n")], "Done.", "Done."]
    result, _ = solve(root, steps, image=image)
    assert (result.verdict, result.checks[0].failed) == ("unverified", 0)
    assert "set-up commands" in result.reason and "1 of 2 failed" in result.findings[-1].message
    assert "--setup 'echo " in list(_setup(result))[-1][0]
    accepted = smolforge.load(result.run).resume(setup=[command])
    assert accepted.verdict == "passed"


def test_a_set_up_command_that_the_pass_does_not_need_costs_nothing(image, tmp_path):
    steps = [[setup(command="touch /opt/convenience"), FIX], "Done."]
    result, _ = solve(write(tmp_path / "cart", CART), steps, image=image, max_mutants=1)
    assert (result.verdict, result.setup) == ("passed", (SetUp(command="touch /opt/convenience"),))


def test_set_up_that_fails_or_breaks_the_image_is_not_kept(image, tmp_path):
    calls = [setup(command="touch /opt/half; echo why; exit 3"), setup(command="rm /usr/bin/python3")]
    calls += [setup(packages=["--allow-downgrades"]), setup(packages=["bash-"]), setup(command="echo \x1b[2K"), setup()]
    root = write(tmp_path / "cart", CART)
    result, outputs = outputs_of(root, *calls, call("sh", command="ls /opt"), image=image, setup=["touch /opt/users"])
    expected = ("exit status 3).\nwhy", "was dropped", "not a package", "not a package", "control character", "Name at")
    assert [part for part, output in zip(expected, outputs, strict=False) if part not in output] == []
    assert (outputs[-1], result.setup) == ("users", ())


def test_dependencies_are_installed_with_the_images_python(image, server, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    for name, value in (
        ("PIP_CONFIG_FILE", os.devnull),
        ("PIP_INDEX_URL", f"{server.url}/simple"),
        ("UV_NO_CONFIG", "1"),
    ):
        monkeypatch.setenv(name, value)
    server.wheel("tiny", "1.5")
    server.wheel("pytest", "9")
    root = write(tmp_path / "app", {"requirements.txt": "tiny\n", "app.py": "import tiny\n"})
    show = call("sh", command="python -c 'import sys, tiny; print(tiny.VERSION, sys.base_prefix)'")
    events = []
    _, requests = solve(root, [show, "Done."], image=image, no_check=True, on_event=events.append)
    assert requests[1]["messages"][-1]["content"] == "1.5 /usr", every(events, Notice)


def test_what_a_new_set_up_mends_on_resume_is_not_credited_to_the_change(image, tmp_path):
    files = {"app.py": "def one():\n    return 1\n", "test_tool.py": NEEDS_TOOL, "pyproject.toml": ""}
    steps = [call("write", path="NOTES.md", content="Fixed.\n"), call("give_up", reason="No greet.")]
    result, _ = solve(write(tmp_path / "app", files), steps, image=image, check=["python3 -m pytest -q"])
    events, install = [], "printf '#!/bin/sh\\necho hello\\n' > /usr/bin/greet; chmod +x /usr/bin/greet"
    with ModelServer(["Done.", "Done."]) as server:
        result.revise("go on", setup=[install], base_url=server.url, on_event=events.append)
    assert [event.checks[0].exit for event in every(events, BaselineChecked)] == [0]


def test_a_set_up_command_cannot_finish_a_step_of_a_plan(image, tmp_path):
    root = write(tmp_path / "app", {"app.py": "x = 1\n"})
    plans.create(root, Plan("p", "Mark it", (PlanStep("1", "Mark", check="test -f /opt/mark"),)))
    steps = [[setup(command="touch /opt/mark"), call("plan", action="done", id="1")], "Done.", "Done."]
    _, requests = solve(root, steps, image=image, plan="p", no_check=True)
    assert "Step 1 is not done" in said(requests[1])
    assert plans.get(root, "p").steps[0].status == "doing"


def test_grading_has_the_models_packages_but_not_its_commands(mirrored, tmp_path):
    root = write(tmp_path / "app", {"app.py": "x = 1\n"})
    result, _ = outputs_of(root, setup(packages=["greet"], command="touch /opt/mark"), image=mirrored)
    exam = Exam({}, (), "greet && test ! -e /opt/mark", Settings(sandbox="container", image=mirrored))
    grade = grade_run(result.run, exam)
    assert (grade.resolved, grade.output.strip()) == (True, "hello")
