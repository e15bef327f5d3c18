import subprocess
import sys
from pathlib import Path

import pytest

from smolforge.environments.installer import read_result
from smolforge.environments.node.manifests import without_mirrors
from smolforge.environments.node.settings import npm_registry, npm_settings, project_npmrc, public_registry
from smolforge.environments.python.settings import pip_registry
from smolforge.environments.registry import readable

pytestmark = pytest.mark.usefixtures("registry")


def test_pip_defaults(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("PIP_INDEX_URL")
    index, files = pip_registry().hosts
    usage = subprocess.run([sys.executable, "-m", "pip", "--isolated", "install", "-h"], capture_output=True, text=True)
    assert f"https://{index}/simple" in "".join(usage.stdout.split())
    assert files != index


def test_pip_file_uv_variable_and_netrc(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://a.test/x\n[install]\nindex_url = https://b.test/x"
    )
    (tmp_path / "netrc").write_text("machine b.test login me password opensesame\ndefault login x password other")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("UV_INDEX", "corp=https://c.test:8443/x")
    found = pip_registry()
    assert found.hosts[:2] == ("b.test", "c.test:8443")
    assert found.env["PIP_INDEX_URL"] == "https://me:opensesame@b.test/x"
    assert "other" not in str(found.env)
    assert "opensesame" not in repr(found)


def test_npm_scopes_and_variables(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "npmrc").write_text("@corp:registry = https://a.test/\n//a.test/:_authToken=${TOKEN}\ngit=/x\n")
    monkeypatch.setenv("TOKEN", "opensesame")
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "https://b.test/")
    found = npm_registry(npm_settings())
    assert sorted(found.hosts) == ["a.test", "b.test"]
    assert found.secrets == ("opensesame",)
    assert "opensesame" not in repr(found)
    assert "git" not in npm_settings()


def test_a_projects_npmrc_only_chooses_packages() -> None:
    text = "legacy-peer-deps=true\nnode-options=--require=./x\nstrict-ssl=false\nregistry=https://a.test/${TOKEN}\n"
    assert project_npmrc(text) == "legacy-peer-deps=true\n"


def test_the_opt_ins_of_npm_12_are_kept_but_only_the_user_lifts_a_guard(tmp_path: Path) -> None:
    shared = "allow-remote=root\nreplace-registry-host=always\n"
    text = f"{shared}allow-git=all\ndangerously-allow-all-scripts=true\nallow-scripts[]=a\nallow-scripts[]=b\n"
    assert project_npmrc(text) == f"{shared}allow-scripts=a,b\n"
    (tmp_path / "npmrc").write_text(text)
    assert npm_settings().items() >= {"allow-git": "all", "allow-remote": "root", "allow-scripts": "a,b"}.items()


def test_mirrors_leave_a_lock_file_unless_the_project_put_them_there() -> None:
    lock = '"resolved": "https://a.test/api/npm/@s/x/-/x-1.tgz",\n"resolved": "https://a.test/blob/1",\n'
    public = f'"resolved": "{public_registry()}@s/x/-/x-1.tgz",\n'
    assert without_mirrors(lock, "", ["https://me:pw@a.test/api/npm/"]) == public
    assert without_mirrors(lock, lock, ["https://a.test/api/npm/"]) == lock


def test_a_setting_cannot_expose_the_home_folder() -> None:
    assert readable([Path.home(), Path("/")]) == ()


def test_a_link_left_by_an_install_is_not_followed(tmp_path: Path) -> None:
    (tmp_path / "private").write_text("mine")
    (tmp_path / "lock").symlink_to(tmp_path / "private")
    assert (read_result(tmp_path, "private"), read_result(tmp_path, "lock")) == (b"mine", b"")
