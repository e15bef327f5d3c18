"""Fixtures that open real sandboxes, on the host's own backends unless a module overrides `backend`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from sandboxes.rigs import RIGS
from sandboxes.support import Open

from smolforge.sandboxes import open_backend
from smolforge.seams import Sandbox, SandboxSpec


@pytest.fixture(params=["bwrap", "landlock", "none"])
def backend(request: pytest.FixtureRequest) -> str:
    return RIGS[request.param](request).backend


@pytest.fixture
def copy(tmp_path: Path) -> Path:
    (folder := tmp_path / "state/copy").mkdir(parents=True)
    return folder


@pytest.fixture
def project(tmp_path: Path) -> Path:
    (folder := tmp_path / "my project").mkdir()
    return folder


@pytest.fixture
def open_sandbox(backend: str, copy: Path, project: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Open]:
    monkeypatch.setenv("SMOLFORGE_HOME", str(copy.parent))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ExitStack() as opened:

        def open_one(**fields: Any) -> Sandbox:
            sandbox = open_backend(backend)(SandboxSpec(**{"copy": copy, "root": project, **fields}))
            opened.callback(sandbox.close)
            return sandbox

        yield open_one


@pytest.fixture
def sandbox(open_sandbox: Open) -> Sandbox:
    return open_sandbox()
