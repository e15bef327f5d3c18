"""Whole runs on a hosted sandbox, with a scripted model."""

import json
import subprocess
import sys

import pytest
from environments.conftest import _server, registry  # noqa: F401
from model_server import ModelServer, call
from projects import FIX, FIXED, commit, contents, outputs_of, solve, write
from sandboxes.hosted.test_machines import files_on

from smolforge.sandboxes.hosted.remote.lines import Decoder
from smolforge.seams import UsageError


@pytest.fixture(autouse=True)
def own_environments(home):
    (home / "environments").unlink()


def sent_to(service):
    """Every message that any machine got. A machine's first line starts with the program."""
    messages = []
    for line in bytes(service.fleet.received).splitlines():
        messages += Decoder().feed(line[line.index(b"~") :] + b"\n")
    return b"".join(field for message in messages for field in message)


def test_a_fix_passes_from_the_command_line(service, cart):
    write(commit(write(cart, {".gitignore": ".env\n"})), {".env": "KEY=private-value"})
    before = contents(cart)
    with ModelServer([[FIX, call("sh", command="git diff --stat")], "Count quantities"]) as server:
        options = ["--sandbox", "e2b", "--model", "chat:scripted", "--base-url", server.url, "--json"]
        command = [sys.executable, "-m", "smolforge", "run", "-C", cart, "fix the failing test", *options]
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    result = json.loads(ended.stdout)
    assert (result["verdict"], result["sandbox"]["backend"]) == ("passed", "e2b")
    assert FIXED.strip() in result["diff"] and "1 file changed" in server.requests[1]["messages"][-1]["content"]
    assert contents(cart) == before
    assert b"def subtotal" in sent_to(service) and b"private-value" not in sent_to(service)
    assert service.fleet.running() == [] and all(machine.allowed == [] for machine in service.fleet.machines)


@pytest.mark.parametrize("backend", ["modal"])
def test_python_dependencies_are_installed_there_and_kept_as_a_layer(service, registry, tmp_path):  # noqa: F811
    registry.wheel("alpha", "1.0")
    registry.wheel("pytest", "9.0")  # the stack's check names it
    service.fleet.internet.append(registry.server_port)
    project = write(tmp_path / "app", {"requirements.txt": "alpha\n", "app.py": "import alpha\nprint(alpha.VERSION)\n"})
    for _ in range(2):
        assert "1.0" in outputs_of(project, call("sh", command="python app.py"), sandbox="modal")[1][0]
    online = [machine for machine in service.fleet.machines if machine.allowed]
    assert (len(online), len(service.fleet.saved), service.fleet.running()) == (1, 1, [])
    assert not list(online[0].root.rglob("app.py"))


def test_a_node_package_is_added_and_used(service, registry, tmp_path):  # noqa: F811
    registry.npm("alpha", "1.2.3")
    service.fleet.internet.append(registry.server_port)
    project = write(tmp_path / "app", {"package.json": '{"name": "app"}\n'})
    calls = call("install", packages=["alpha"]), call("sh", command="node -p 'require(\"alpha\").version'")
    result, outputs = outputs_of(project, *calls, sandbox="e2b")
    assert "1.2.3" in outputs[1] and '"alpha": "^1.2.3"' in result.diff


def test_hidden_files_are_never_sent_and_locked_ones_are_put_back(service, cart):
    commit(write(cart, {"secret.py": "'private-value'", "requirements.txt": "private-package", "notes.md": "old\n"}))
    scope = {"sandbox": "e2b", "read": ["notes.md"], "write": ["cart.py"], "stack": "go"}
    with pytest.raises(UsageError, match="would have to upload the files that --read hides"):
        solve(cart, [], **scope)
    assert service.fleet.machines == []
    stray = call("sh", command="echo new | tee -a notes.md cart.py other")
    result, outputs = outputs_of(cart, stray, call("sh", command="cat notes.md; ls; git log -p"), **scope)
    assert [change.path for change in result.files] == ["cart.py"]
    assert "old\ncart.py\nnotes.md\n" in outputs[1]
    assert b"def subtotal" in sent_to(service) and b"private-" not in sent_to(service) + files_on(service)
