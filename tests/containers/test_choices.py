"""Which engine, image and flags are chosen. No container runs here."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from environments.support import Tree
from projects import solve, write
from sandboxes.support import script

from smolforge import config
from smolforge.environments.images import Layers
from smolforge.environments.images.defaults import usual_image
from smolforge.events import ImageChosen, Notice, Settings
from smolforge.sandboxes.container import options
from smolforge.sandboxes.container.engine import Engine, find_engine
from smolforge.sandboxes.container.images import EngineImages
from smolforge.sandboxes.view import Layer
from smolforge.seams import Limits, SandboxError, UsageError

DOCKER = Engine("docker", is_podman=False, is_rootless=False, caps_memory=True, caps_tasks=True)


@pytest.mark.parametrize(
    ("stack", "files", "tag"),
    [
        ("python", {}, "python:3.13"),
        ("python", {".python-version": "\ufeff3.11.4\r\n"}, "python:3.11"),
        ("python", {"pyproject.toml": '[project]\nrequires-python = ">=3.9,<3.12"'}, "python:3.11"),
        ("python", {"pyproject.toml": "not toml", ".python-version": "3.8"}, "python:3.13"),
        ("react", {".nvmrc": "v20.1.0\n"}, "node:20"),
        ("node", {".nvmrc": "example.invalid/mine"}, "node:22"),
        ("go", {}, "golang:1"),
        ("rust", {}, "rust:1"),
        ("", {}, "python:3.13"),
    ],
)
def test_the_usual_image(stack, files, tag):
    assert usual_image(stack, Tree(files)) == f"docker.io/library/{tag}-bookworm"


def test_only_a_trusted_project_chooses_its_image_and_set_up(tmp_path, home):
    root, notices = write(tmp_path / "p", {"smolforge.toml": 'image = "mine"\nsetup = ["true"]\n'}), []
    settings = config.for_project(root, {}, notices.append)
    assert (settings.image, settings.setup, settings.sandbox) == (None, (), "auto")
    assert "Ignoring image, setup" in notices[0].text
    (home / "config.toml").write_text(f"trusted = [{json.dumps(str(root))}]")
    settings = config.for_project(root, {"setup": ["false"]}, notices.append)
    assert (settings.image, settings.setup, settings.sandbox) == ("mine", ("true", "false"), "container")


def test_other_backends_refuse_an_image_and_offer_no_set_up(cart):
    with pytest.raises(UsageError, match="`image` is set, but the none sandbox"):
        solve(cart, [], sandbox="none", image="mine")
    _, requests = solve(cart, ["Done."], sandbox="none", no_check=True)
    assert "setup" not in json.dumps(requests[0]["tools"])


@pytest.mark.parametrize("name", ["--privileged", "two words", "a\0b", "x" * 600])
def test_a_name_cannot_become_a_flag(name):
    with pytest.raises(UsageError, match="not the name of an image"):
        DOCKER.image(name)


def test_an_engine_that_is_missing_or_down_is_explained_and_the_next_is_tried(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="neither podman nor docker is on PATH"):
        find_engine()
    script(tmp_path / "podman", "echo 'the machine is off' >&2; exit 125")
    script(tmp_path / "docker", """echo '{"ServerErrors": ["no daemon"]}'""")
    with pytest.raises(SandboxError, match=r"podman: the machine is off\. docker: no daemon\."):
        find_engine()
    info = {"ServerVersion": "28", "SecurityOptions": ["name=rootless"], "MemoryLimit": True, "PidsLimit": False}
    script(tmp_path / "docker", f"echo '{json.dumps(info)}'")
    assert find_engine() == Engine(str(tmp_path / "docker"), False, True, True, False)
    assert "--user=0:0" in options.isolation(find_engine(), is_setup=False)
    monkeypatch.setenv("SMOLFORGE_CONTAINER_ENGINE", "podman")
    with pytest.raises(SandboxError, match="the machine is off"):
        find_engine()


def test_a_resumed_run_keeps_its_image_although_the_name_has_moved(home, monkeypatch):
    store = {"name": "new", "old": "old"}
    monkeypatch.setattr("smolforge.sandboxes.container.images.find_engine", lambda: DOCKER)
    monkeypatch.setattr(Engine, "ask", lambda self, *words: json.dumps([{"Id": store[words[-1]]}]))
    log = [ImageChosen("name", "old")]

    def resumed():
        images = EngineImages(home, log.append, None)
        layers = Layers(images, None, Settings(image="name"), Limits(), home, Tree({}), lambda: log, log.append)
        layers.pin(None)
        return layers.image(None)

    assert (resumed(), len(log)) == ("old", 1)
    monkeypatch.setattr(EngineImages, "resolve", lambda self, name, earlier: "new")
    assert resumed() == "new"
    assert (type(log[1]), log[2]) == (Notice, ImageChosen("name", "new"))


@pytest.mark.parametrize("is_setup", [False, True])
def test_dockers_own_client_parses_every_flag(is_setup):
    """With --help it checks the flags and their values, and then contacts no engine."""
    if not shutil.which("docker"):
        pytest.skip("Docker's client is not installed")
    kinds = ("read", "write", "mask", "blank", "temporary")
    layers = {Path(f'/a "b", c/{kind}'): Layer(kind, os.sep) for kind in kinds}
    flags = [*options.isolation(DOCKER, is_setup=is_setup), *options.limiting(DOCKER, Limits())]
    flags += options.mounting(DOCKER, layers, Limits())

    def parses(*more):
        return subprocess.run(["docker", "run", *flags, *more, "--help"], capture_output=True).returncode == 0

    assert parses() and not parses("--mount=type=tmpfs,target=/a,nonsense")
