"""What is particular to containers, on real Podman. The contract suite has the rest."""

import hashlib
import os
import random
import shlex
import subprocess
import sys

import pytest
from engines import podman
from sandboxes.support import eventually, put, sh

from smolforge.sandboxes import backend_named
from smolforge.sandboxes.container.engine import Engine
from smolforge.seams import LayerSpec, Limits, Mount, SandboxError


def exists(name):
    return name in podman("ps", "--all", "--format", "{{.Names}}").split()


@pytest.fixture
def images(image, home):
    return backend_named("container").images(home, lambda event: None)


def extend(images, image, command, hosts=()):
    return images.extend(LayerSpec(images.resolve(image), command, hosts, Limits(), 60))


def test_it_has_no_privileges_carries_any_bytes_and_is_removed(open_box, copy, tmp_path):
    box = open_box(root=(root := tmp_path / 'my "odd", project: é'))
    assert sh(box, "pwd") == str(root)
    status = dict(
        line.split(":\t") for line in sh(box, "grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status").split("\n")
    )
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert box.run("touch /usr/bin/new || touch /run/new || touch /new", 30).exit
    assert box.run("echo forged > /proc/1/fd/1", 30).exit
    assert sh(box, "cp /bin/echo /tmp; cp /bin/echo ~; /tmp/echo one; ~/echo two") == "one\ntwo"
    data = b"\x10\x11" * 10_000 + random.Random(1).randbytes(3 << 20)  # it starts with the keys that detach
    box.write("data", data)
    assert box.read("data", len(data)) == (copy / "data").read_bytes() == data
    assert exists(box.name)
    box.close()
    assert not exists(box.name)


def test_a_user_of_an_engine_that_runs_as_root_owns_what_is_written(open_box, copy, monkeypatch):
    if os.geteuid() == 0:
        os.chown(copy, 4321, 4322)
        monkeypatch.setattr(os, "getuid", lambda: 4321)
        monkeypatch.setattr(os, "getgid", lambda: 4322)
    sh(open_box(), "mkdir made; touch made/file ~/file /tmp/file /var/tmp/file /dev/shm/file")
    status = (copy / "made/file").stat()
    assert (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())


def test_mounts_are_scratch_hidden_or_kept_from_following_links(open_box, copy, tmp_path):
    for name in ("deps/file", "data/open", "data/secret", "data/private/key", "odd:name/file"):
        put(tmp_path / name)
    (copy / "linked").symlink_to("/usr")
    root = tmp_path / "project"
    mounts = [Mount(tmp_path / name, root / name, "scratch") for name in ("deps", "odd:name")]
    mounts += [Mount(tmp_path / "data", root / "data"), Mount(tmp_path / "deps", root / "linked/lib")]
    box = open_box(mounts=tuple(mounts), hide=(tmp_path / "data/secret", tmp_path / "data/private"))
    assert sh(box, "echo new > deps/file; cat deps/file odd:name/file") == "new\nmarker"
    assert (tmp_path / "deps/file").read_text() == "marker"
    assert sh(box, "cat data/open data/secret; ls -A data/private") == "marker"
    assert {"mount", "scratch"} <= {gap.partition(":")[0] for gap in box.report().not_enforced}


def test_memory_that_no_process_maps_is_held_by_the_kernel_where_that_is_claimed(open_box):
    box = open_box(limits=Limits(memory_mb=32))
    if any(gap.startswith("memory:") for gap in box.report().not_enforced):
        pytest.skip("the engine has no control groups here")
    hog = "import os\nfor _ in range(300): os.write(os.memfd_create('hog'), bytes(1 << 20))\nprint('survived')"
    outcome = box.run(f"python3 -c {shlex.quote(hog)}", 60)
    assert outcome.limit == "memory" and "survived" not in outcome.output
    assert box.run("exit 3", 30).limit is None


def test_a_limit_that_the_engine_does_not_apply_is_not_claimed(open_box, monkeypatch):
    monkeypatch.setattr("smolforge.sandboxes.container.options.limiting", lambda engine, limits: [])
    gaps = open_box(limits=Limits(processes=8)).report().not_enforced
    assert {"memory", "processes"} <= {gap.partition(":")[0] for gap in gaps if "by sampling only" in gap}


def test_the_container_is_removed_when_smolforge_and_the_client_are_killed(image, copy):
    program = f"""
from pathlib import Path
from smolforge.sandboxes import open_backend
from smolforge.seams import SandboxSpec
box = open_backend("container")(SandboxSpec(Path({str(copy)!r}), Path("/project"), image={image!r}))
print(box.name, box._channel.pid, flush=True)
box.run("touch begun; sleep 60", 60)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as process:
        name, client = process.stdout.readline().split()
        assert eventually((copy / "begun").exists) and exists(name)
        process.send_signal(19)  # stopped, so that it cannot tidy up after the client
        os.kill(int(client), 9)
        process.kill()
    assert eventually(lambda: not exists(name))


def test_set_up_reaches_only_the_allow_list_and_sees_no_key(images, image, server, stranger, monkeypatch, open_box):
    monkeypatch.setenv("SOME_API_KEY", "marker-key")
    server.pages["/big"] = data = random.Random(2).randbytes(2 << 20)
    code = f"""
import concurrent.futures, hashlib, socket, urllib.request
def get(url):
    try:
        return hashlib.sha256(urllib.request.urlopen(url, timeout=20).read()).hexdigest()
    except OSError as error:
        return error.code
print(*set(concurrent.futures.ThreadPoolExecutor(6).map(get, ["{server.url}/big"] * 6)), get("{stranger.url}/"))
print(socket.socket().connect_ex(("127.0.0.1", {stranger.server_port})) != 0)
"""
    command = f"python3 -c {shlex.quote(code)} > /opt/seen; env > /opt/env; touch /tmp/litter; sleep 60 &"
    layer = extend(images, image, command, (server.host,))
    assert (layer.hosts_reached, layer.hosts_refused, stranger.requests) == ((server.host,), (stranger.host,), [])
    box = open_box(image=layer.image)
    assert sh(box, "cat /opt/seen") == f"{hashlib.sha256(data).hexdigest()} 403\nTrue"
    assert "marker-key" not in sh(box, "cat /opt/env")
    assert "proxy" not in sh(box, "env; test ! -e /tmp/litter").lower()
    again = extend(images, image, command)
    assert (again.image, again.outcome) == (layer.image, None)


def test_an_image_that_cannot_be_had_or_lacks_python_is_explained(images, image, server, open_box):
    with pytest.raises(SandboxError, match=r"does not have the image .*/absent, and could not fetch it"):
        images.resolve(f"{server.host}/absent")
    with pytest.raises(SandboxError, match=r"needs /bin/sh, and python3 3\.10 or later"):
        open_box(image=extend(images, image, "rm /usr/bin/python3").image)


def test_the_report_names_an_engine_that_was_never_tried(open_box, monkeypatch):
    kinds = [(False, False), (True, True), (True, False)]
    found = [Engine("", is_podman, is_rootless, True, True).untested for is_podman, is_rootless in kinds]
    assert found == [["Docker"], ["rootless Podman"], []]
    monkeypatch.setattr(Engine, "untested", ["Docker"])
    assert ("Not enforced", "testing: this backend has not yet been run on Docker") in open_box().report().remarks()
