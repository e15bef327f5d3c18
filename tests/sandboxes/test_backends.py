"""Choosing a backend, and what happens when bubblewrap is missing, broken or old."""

import os
import shutil
from pathlib import Path

import pytest
from sandboxes.support import Open, put, script, sh

from smolforge.sandboxes import advice, open_backend
from smolforge.seams import Mount, SandboxError, SandboxSpec, UsageError


@pytest.fixture
def backend() -> str:
    return "auto"


@pytest.mark.parametrize("name", ["landlock", "seatbelt", "container", "e2b", "modal"])
def test_planned_backends_say_so(name: str) -> None:
    with pytest.raises(SandboxError, match=f"{name} sandbox is not available yet"):
        open_backend(name)


def test_an_unknown_name_lists_the_choices() -> None:
    with pytest.raises(UsageError, match="one of auto, bwrap"):
        open_backend("jail")


def test_a_missing_bwrap_names_the_install_command(open_sandbox: Open, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "rocky", "ID_LIKE": "rhel fedora"})
    with pytest.raises(SandboxError, match="dnf install bubblewrap"):
        open_sandbox()


@pytest.mark.parametrize("hosts", [None, ()])
def test_a_refused_launch_gives_the_reason_and_the_remedy(
    open_sandbox: Open, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, hosts: tuple[str, ...] | None
) -> None:
    script(tmp_path / "bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(advice, "_apparmor_restricts", lambda: True)
    monkeypatch.setattr(advice, "_in_container", lambda: True)
    with pytest.raises(SandboxError, match=r"(?s)uid map: Permission denied.*apparmor_parser.*--security-opt"):
        open_sandbox(hosts=hosts)


@pytest.mark.parametrize(
    ("usage", "refused", "gaps"),
    [
        ("", "--tmp-overlay|--disable-userns|--size", {"scratch", "user namespaces", "temporary files"}),
        ("--tmp-overlay", "--tmp-overlay", {"scratch"}),
        ("--disable-userns", "--disable-userns", {"user namespaces"}),
    ],
    ids=["old bwrap", "no overlays", "setuid bwrap"],
)
def test_optional_features_are_dropped_and_reported(
    open_sandbox: Open,
    project: Path,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    usage: str,
    refused: str,
    gaps: set[str],
) -> None:
    wrapper = f"""
test "$1" = --help && exec echo {usage}
{shutil.which("grep")} -qaE -e '{refused}' /proc/self/fd/$2 && exit 1
exec {shutil.which("bwrap")} "$@"
"""
    script(tmp_path / "bin/bwrap", wrapper)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    source = put(project / "deps/a").parent
    sandbox = open_sandbox(mounts=(Mount(source, source, "scratch"),))
    assert sh(sandbox, "cat deps/a; test ! -w deps") == "marker"
    assert gaps <= {gap.partition(":")[0] for gap in sandbox.report().not_enforced}


def test_none_admits_what_it_leaves_open(copy: Path, project: Path) -> None:
    sandbox = open_backend("none")(SandboxSpec(copy, project))
    sandbox.close()
    report = sandbox.report()
    assert (sandbox.root, report.backend, report.network, report.writable) == (copy, "none", "unrestricted", ("/",))
    assert {"reads", "network", "secrets"} <= {gap.partition(":")[0] for gap in report.not_enforced}
