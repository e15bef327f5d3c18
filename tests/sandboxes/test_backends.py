"""Choosing a backend, and what happens when bubblewrap is missing, broken or old."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sandboxes.support import Open, put, script, sh

from smolforge.sandboxes import advice, open_backend
from smolforge.seams import Mount, SandboxError, SandboxSpec, UsageError


@pytest.fixture
def backend() -> str:
    return "bwrap"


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


def test_auto_takes_bwrap_first(copy: Path, project: Path) -> None:
    with closing(open_backend("auto")(SandboxSpec(copy, project))) as sandbox:
        assert (sandbox.report().backend, sandbox.report().passed_over) == ("bwrap", ())


def test_auto_keeps_to_its_choice(copy: Path, project: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    open_one = open_backend("auto")
    open_one(SandboxSpec(copy, project)).close()
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(SandboxError, match="not on PATH"):
        open_one(SandboxSpec(copy, project))


def test_auto_does_not_take_a_faulty_request_elsewhere(copy: Path) -> None:
    with pytest.raises(SandboxError, match="project's own folder"):
        open_backend("auto")(SandboxSpec(copy, Path("/usr")))


def test_auto_never_goes_unconfined(copy: Path, project: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def switched_off() -> int:
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setattr("smolforge.sandboxes.warden.landlock.version", switched_off)
    with pytest.raises(SandboxError, match=r"(?s)not on PATH, and .* no Landlock.*5\.13.*--sandbox container"):
        open_backend("auto")(SandboxSpec(copy, project))


def test_the_docs_table_is_current() -> None:
    script = Path(__file__).parents[2] / "scripts/sandbox_table.py"
    assert subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True).stderr == ""
