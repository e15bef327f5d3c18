"""What a hosted sandbox adds to the contract: transfer, policy, lifetime, layers and errors."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sandboxes.hosted.machines import IS_ROOT
from sandboxes.support import Sleeper, eventually, put, sh

from smolforge.sandboxes import backend_named
from smolforge.seams import LayerSpec, Limits, Mount, SandboxError

both = pytest.mark.parametrize("backend", ["e2b", "modal"])
HOSTED = "smolforge.sandboxes.hosted"


def files_on(service):
    """The content of every file that any machine has."""
    return b"".join(p.read_bytes() for p in service.fleet.folder.rglob("*") if p.is_file() and not p.is_symlink())


@both
def test_only_what_changed_is_sent(open_sandbox, service, copy):
    (copy / "large").write_bytes(data := os.urandom(5 << 20))
    put(copy / "doomed/file")
    sandbox = open_sandbox()
    assert sandbox.read("large", len(data)) == data
    service.fleet.received.clear()
    (copy / "large").touch()
    (copy / "doomed/file").unlink()
    put(copy / "run", "#!/bin/sh\necho ran", 0o755)
    (copy / "link").symlink_to("run")
    assert sh(sandbox, "./link; ls doomed; mv large moved") == "ran"
    assert len(service.fleet.received) < 2000
    assert (copy / "moved").read_bytes() == data and not (copy / "large").exists()


def test_an_edit_from_here_is_not_masked_by_bytecode(open_sandbox, copy):
    sandbox = open_sandbox()
    for number in range(2):
        put(copy / "module.py", f"print({number})")
        assert sh(sandbox, "touch -d @1000 module.py; python3 -c 'import module'") == str(number)


def test_history_and_hidden_paths_stay_here(open_sandbox, service, copy, project, tmp_path):
    put(copy / ".git/packed-refs", "private-ref")
    put(copy / ".git/info/exclude", "/data\n")
    put(copy / "code", "one")
    objects = put(tmp_path / "objects/pack/a", "private-object").parent.parent
    put(project / "data/shown", "public-data")
    hidden = put(project / "data/answers", "private-answer")
    mounts = (Mount(objects, Path("/run/smolforge/objects")), Mount(project / "data", project / "data", "scratch"))
    downloads = put(tmp_path / "go/download/a.zip", "private-module").parent
    env = {"SMOLFORGE_DOWNLOADS": f"{downloads.as_uri()},"}
    sandbox = open_sandbox(mounts=(*mounts, Mount(downloads, downloads)), env=env, hide=(hidden,))
    assert sh(sandbox, "echo two > code; echo new > data/shown; git status --short; git rev-list --count HEAD") == (
        "M code\n1"
    )
    assert b"private-" not in files_on(service) and b"two" in files_on(service)
    assert sorted(os.listdir(copy / ".git")) == ["info", "packed-refs"]
    assert ((project / "data/shown").read_text(), (copy / "data").exists()) == ("public-data", False)


def test_what_is_too_large_stays_there_and_is_named(open_sandbox, copy):
    sandbox = open_sandbox(limits=Limits(disk_mb=4))
    outcome = sandbox.run("truncate -s 3M a b; echo small > c", 60)
    assert (outcome.limit, sorted(os.listdir(copy))) == ("disk", ["a", "c"])
    assert "Too large or too deep to bring back from the sandbox: b]" in outcome.output
    sh(sandbox, "rm a")
    assert sorted(os.listdir(copy)) == ["b", "c"]


def test_a_mount_that_is_too_large_is_named(open_sandbox, service, project):
    data = put(project / "data", "x" * (2 << 20))
    with pytest.raises(SandboxError, match="data is too large"):
        open_sandbox(mounts=(Mount(data, data),), limits=Limits(disk_mb=1))
    assert service.fleet.machines == []


def test_an_install_goes_without_a_large_folder_of_packages(open_sandbox, tmp_path):
    small, large = (put(tmp_path / name / "a.whl").parent for name in ("small", "large"))
    os.truncate(large / "a.whl", 300 << 20)
    sandbox = open_sandbox(mounts=(Mount(small, small), Mount(large, large)), hosts=())
    assert sh(sandbox, f"cat {small}/a.whl; test ! -e {large}") == "marker"


@pytest.mark.skipif(not IS_ROOT, reason="the stand-in has only one user")
def test_commands_cannot_change_the_machine_or_end_the_supervisor(open_sandbox, project):
    given = put(project / "given")
    sandbox = open_sandbox(mounts=(Mount(given, given),))
    tries = "for p in /etc/passwd /run/smolforge/program given; do test -w $p && echo $p; done; kill -KILL $PPID"
    assert sh(sandbox, f"{tries}; id -un; echo $PPID; grep NoNewPrivs /proc/self/status").split() == [
        *("sandbox", "1", "NoNewPrivs:", "1")
    ]


@both
@pytest.mark.parametrize(
    "hosts", [None, ("example.org",), ("*.example.org", "127.0.0.1:8")], ids=["no", "other", "its"]
)
def test_the_service_is_told_whom_to_let_it_reach(open_sandbox, service, hosts):
    with socket.create_server(("127.0.0.1", 0)) as server:
        service.fleet.internet.append(port := server.getsockname()[1])
        outcome = open_sandbox(hosts=hosts).run(f"exec 3<>/dev/tcp/127.0.0.1/{port}", 60)
        assert (outcome.exit == 0) == (len(hosts or ()) == 2)
    assert service.fleet.machines[0].allowed == [host.removesuffix(":8") for host in hosts or ()]


@both
def test_a_server_has_an_address_that_takes_a_token(open_sandbox, service, backend, copy):
    put(copy / "index.html", "previewed")
    sandbox = open_sandbox()
    sh(sandbox, "python3 -m http.server 8123 & until (: <>/dev/tcp/127.0.0.1/8123); do sleep 0.05; done")
    address = sandbox.address(8123)
    assert address.url.startswith("https://8123-") and address.url.endswith(".invalid")
    assert all(token and token not in repr(address) for token in address.headers.values()) and address.headers
    assert service.fleet.machines[0].fetch(8123).endswith(b"previewed")
    assert backend != "e2b" or service.created[0]["network"]["allowPublicTraffic"] is False


@both
def test_the_machine_is_sized_by_the_limits(open_sandbox, service, backend):
    open_sandbox(limits=Limits(memory_mb=1000), image="example.org/own:1")
    if backend == "e2b":
        template = service.templates[service.created[0]["templateID"]]
        assert (template["fromImage"], template["memoryMB"]) == ("example.org/own:1", 1536)
    else:
        assert (service.created[0].image.object_id, service.created[0].memory[1]) == ("example.org/own:1", 1536)


def test_a_template_whose_build_was_cut_short_is_built_again(open_sandbox, service):
    open_sandbox()
    next(iter(service.templates.values()))["ready"] = False
    assert sh(open_sandbox(), "echo built") == "built"


@both
def test_it_lives_while_it_is_renewed_and_no_longer(open_sandbox, service, monkeypatch):
    monkeypatch.setattr(f"{HOSTED}.service.TIME_TO_LIVE", 2)
    sandbox = open_sandbox()
    assert sh(sandbox, "sleep 4; echo alive") == "alive"
    monkeypatch.setattr(type(sandbox._visit.machine), "renew", lambda self: None)
    assert eventually(lambda: not service.fleet.running())
    assert service.fleet.machines[0].has_expired


def test_an_error_that_ends_smolforge_kills_it_at_once(service, copy, project):
    program = f"""
from pathlib import Path
from smolforge.sandboxes import open_backend
from smolforge.seams import SandboxSpec
open_backend("e2b")(SandboxSpec(Path({str(copy)!r}), Path({str(project)!r})))
raise LookupError
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.split()[-1]) == (1, "LookupError")
    assert [(machine.is_running, machine.has_expired) for machine in service.fleet.machines] == [(False, False)]


@both
def test_one_that_vanishes_in_a_command_is_an_error_and_loses_no_earlier_work(open_sandbox, service, copy):
    sandbox, sleeper = open_sandbox(), Sleeper()
    sh(sandbox, "echo kept > file")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, f"rm file; {sleeper.command}", 60)
        assert eventually(sleeper.count)
        service.fleet.machines[0].kill()
        assert "sandbox is gone" in str(running.exception())
    with pytest.raises(SandboxError, match="sandbox is gone"):
        sandbox.read("file", 9)
    assert (copy / "file").read_text() == "kept\n"


@both
def test_an_idle_one_is_given_back_and_replaced_when_needed(open_sandbox, service, monkeypatch):
    sandbox = open_sandbox()
    sh(sandbox, "echo kept > file")
    service.fleet.machines[0].kill()
    sandbox._visit.lease._used = time.time() - 61
    with monkeypatch.context() as hurried:
        hurried.setattr(f"{HOSTED}.service.TIME_TO_LIVE", 5)
        assert sh(sandbox, "cat file").splitlines()[1:] == ["kept"]
    sandbox._visit.lease._used = time.time() - 1801
    assert eventually(lambda: not service.fleet.running())
    assert "had expired" in sh(sandbox, "true")


def test_an_interrupt_ends_the_command_and_keeps_what_it_wrote(open_sandbox, copy):
    sandbox, sleeper, waiting = open_sandbox(), Sleeper(), threading.get_ident()
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(lambda: eventually(sleeper.count) and signal.pthread_kill(waiting, signal.SIGUSR1))
        sandbox.run(f"echo begun > file; {sleeper.command}", 60)
    signal.signal(signal.SIGUSR1, previous)
    assert (sleeper.count(), (copy / "file").read_text()) == (0, "begun\n")
    assert sh(sandbox, "echo next") == "next"


@both
def test_dependencies_are_sent_once_and_again_if_their_layer_is_lost(open_sandbox, service, home, project, copy):
    built = home / "environments" / f"node-{os.urandom(4).hex()}"
    put(built / "node_modules/a/index.js", os.urandom(200_000).hex())
    fields = {"mounts": (Mount(built / "node_modules", project / "web/node_modules", "scratch"),), "home": home}
    sent = []
    for is_lost in (False, False, True):
        if is_lost:
            service.fleet.saved.clear()
        service.fleet.received.clear()
        assert sh(open_sandbox(**fields), "cd web/node_modules; wc -c < a/index.js; rm -r a") == "400000"
        sent.append(len(service.fleet.received) > 200_000)
    assert sent == [True, False, True]
    assert len(service.fleet.running()) == 3 and not (copy / "web/node_modules").exists()


@both
def test_a_set_up_command_becomes_a_layer_if_it_succeeds(open_sandbox, service, backend, home):
    images = backend_named(backend).images(home, lambda event: None)

    def extend(command):
        return images.extend(LayerSpec(images.resolve("example.org/own:1"), command, ("example.org",), Limits(), 60))

    first, again = (extend("echo set up > /etc/note") for _ in range(2))
    assert (again.image, again.outcome, service.fleet.machines[0].allowed) == (first.image, None, ["example.org"])
    failed = extend("echo why; exit 3")
    assert (failed.image, failed.outcome.output, service.fleet.running()) == ("", "why\n", [])
    service.fleet.saved.clear()
    assert sh(open_sandbox(image=extend("echo set up > /etc/note").image), "cat /etc/note") == "set up"


@both
def test_a_missing_extra_is_named(open_sandbox, backend, monkeypatch):
    monkeypatch.setitem(sys.modules, backend, None)
    with pytest.raises(SandboxError, match=rf"pip install '\.\[{backend}\]'"):
        open_sandbox()


@pytest.mark.parametrize(("key", "message"), [("", "Set E2B_API_KEY"), ("e2b_wrong", "refused the key")])
def test_a_missing_or_bad_key_is_named(open_sandbox, monkeypatch, key, message):
    monkeypatch.setenv("E2B_API_KEY", key)
    with pytest.raises(SandboxError, match=message):
        open_sandbox()


@pytest.mark.parametrize("backend", ["modal"])
def test_a_missing_or_bad_token_is_named(open_sandbox, service, monkeypatch):
    service.is_token_valid = False
    with pytest.raises(SandboxError, match=r"Token not found\. Run `modal token new`"):
        open_sandbox()
    monkeypatch.setattr("modal.App", sys.modules["modal.app"].App)  # the real one, which stops before it connects
    with pytest.raises(SandboxError, match=r"Token missing\. Run `modal token new`"):
        open_sandbox()


@both
def test_a_missing_image_is_named(open_sandbox):
    with pytest.raises(SandboxError, match=r"no-such:1.*image not found"):
        open_sandbox(image="no-such:1")


def test_a_service_that_sees_this_machines_files_is_refused(open_sandbox):
    with pytest.raises(SandboxError, match="sees this machine's files"):
        open_sandbox(root=Path("/usr/share"))  # which the stand-in shows, read-only


def test_an_image_without_python_is_named(open_sandbox, service):
    service.fleet.path = "/usr/sbin"
    with pytest.raises(SandboxError, match="It needs python3"):
        open_sandbox()
    assert service.fleet.running() == []
