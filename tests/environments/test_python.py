import base64
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from environments.support import PYTEST, PYTHON, Bench, Registry, Tree, distribution, snapshot, tarred, virtualenv

from smolforge.environments import InstallError
from smolforge.events import Notice, Stack

ALPHA = "python -c 'import alpha; print(alpha.VERSION)'"


def project(*dependencies: str, more: str = "") -> Tree:
    text = f'[project]\nname = "shop"\nversion = "1.2"\ndependencies = {list(dependencies)}\n{more}'
    return Tree({"pyproject.toml": text, "src/shop/__init__.py": "WHERE = 'copy'\ndef main(): print('ran')\n"})


def notices(bench: Bench) -> str:
    return "\n".join(event.text for event in bench.events if isinstance(event, Notice))


def test_built_once_from_the_manifest_alone(bench: Bench, registry: Registry) -> None:
    registry.wheel("alpha", "1.0")
    tree = project("alpha", more='[project.scripts]\nshop = "shop:main"\nsh = "shop:main"\n')
    environments = bench.open(tree)
    environment = environments.prepare(PYTHON, tree)
    version = "python -c 'import importlib.metadata as m; print(m.version(\"shop\"))'"
    assert bench.run(environment, tree, f"{ALPHA}; shop; {version}; sh -c 'echo real'") == "1.0\nran\n1.2\nreal"
    assert environment.description.startswith("built from pyproject.toml")
    assert any(host.startswith("127.0.0.1") for host in environments.hosts_reached)
    assert all(mount.mode == "read" for mount in environment.mounts)
    assert list(bench.home.rglob("alpha.*.pyc"))

    reworded = project("Alpha", more='description = "new"\n[project.scripts]\nshop = "shop:main"\n')
    assert bench.open(tree).prepare(PYTHON, reworded) == environment
    assert bench.installs == [["pins.txt", "requirements.txt"]]


def test_concurrent_runs_share_one_build(bench: Bench, registry: Registry) -> None:
    registry.wheel("alpha", "1.0")
    tree = project("alpha")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: bench.open(tree).prepare(PYTHON, tree), range(2))
    assert first == second
    assert len(bench.installs) == 1


def test_a_failed_build_is_explained_and_not_cached(bench: Bench, registry: Registry) -> None:
    tree = project("alpha")
    with pytest.raises(InstallError, match=r"(?s)Could not install alpha.*No matching distribution"):
        bench.open(tree).prepare(PYTHON, tree)
    registry.wheel("alpha", "1.0")
    assert bench.run(bench.open(tree).prepare(PYTHON, tree), tree, ALPHA) == "1.0"


def test_a_lock_file_pins_until_the_manifest_outgrows_it(bench: Bench, registry: Registry) -> None:
    registry.wheel("alpha", "1.0")
    registry.wheel("alpha", "2.0")
    lock = {"uv.lock": '[[package]]\nname = "alpha"\nversion = "1.0"\nsource = { registry = "x" }\n'}
    tree, newer = project("alpha") | lock, project("alpha>=2") | lock
    environments = bench.open(tree)
    assert bench.run(environments.prepare(PYTHON, tree), tree, ALPHA) == "1.0"
    assert bench.run(environments.prepare(PYTHON, newer), newer, ALPHA) == "2.0"
    assert "locked versions do not fit" in notices(bench)


def test_the_copy_beats_a_stale_install_but_not_the_standard_library(bench: Bench) -> None:
    bench.own_virtualenv(distribution("shop", "0.1") | {"shop.py": "WHERE = 'stale'"})
    tree = project() | {"src/json.py": "raise SystemExit(1)", "src/sitecustomize.py": "print('hijacked')"}
    environment = bench.open(tree).prepare(PYTHON, tree)
    assert bench.run(environment, tree, "python -c 'import json, shop; print(shop.WHERE)'") == "copy"
    assert environment.description == "the project's .venv"
    assert not bench.installs


def test_a_working_editable_install_is_left_alone(bench: Bench) -> None:
    bench.own_virtualenv({"_shop.pth": f"{bench.root}/src\n"})
    environment = bench.open(project()).prepare(PYTHON, project())
    assert "PYTHONPATH" not in environment.env
    assert bench.run(environment, project(), "python -c 'import shop; print(shop.WHERE)'") == "copy"


def test_landlock_installs_over_an_editable_install(bench: Bench, registry: Registry) -> None:
    bench.backend = "landlock"
    registry.wheel("alpha", "1.5")
    (bench.root / "src").mkdir()
    bench.own_virtualenv({"_shop.pth": f"{bench.root}/src\n"})
    environment = bench.open(project()).prepare(PYTHON, project("alpha"))
    code = "import alpha, shop; print(alpha.VERSION, shop.WHERE)"
    assert bench.run(environment, project("alpha"), f"python -c '{code}'") == "1.5 copy"


def test_an_added_package_is_layered_over_the_own_virtualenv(bench: Bench, registry: Registry) -> None:
    registry.wheel("alpha", "1.5", requires="beta")
    registry.wheel("beta", "9.0")
    before = snapshot(venv := bench.own_virtualenv(distribution("beta", "0.3")))
    environments = bench.open(project("beta"))
    changed = environments.add(PYTHON, project("beta"), ["alpha"])
    assert b"['beta', \"alpha>=1.5\"]" in changed["pyproject.toml"]

    tree = project("beta") | changed
    environment = bench.open(project("beta")).prepare(PYTHON, tree)
    code = "-c 'import alpha, beta, shop; print(alpha.VERSION, beta.VERSION)'"
    assert bench.run(environment, tree, f"python {code}; .venv/bin/python {code}") == "1.5 0.3\n1.5 0.3"
    assert environment.description == "the project's .venv, plus alpha"
    assert len(bench.installs) == 1
    assert snapshot(venv) == before


def test_a_layer_can_upgrade(bench: Bench, registry: Registry) -> None:
    registry.wheel("alpha", "2.0")
    bench.own_virtualenv(distribution("alpha", "1.0"))
    tree = project("alpha>=2")
    environment = bench.open(project("alpha")).prepare(PYTHON, tree)
    assert bench.run(environment, tree, f"{ALPHA}; .venv/bin/{ALPHA}") == "2.0\n2.0"


def test_a_missing_pytest_is_layered(bench: Bench, registry: Registry) -> None:
    registry.wheel("pytest", "0.1")
    bench.own_virtualenv({})
    tree = project() | {"Makefile": "test:\n\tpytest\n"}
    environment = bench.open(tree).prepare(Stack("python", check="make test"), tree)
    assert bench.run(environment, project(), "python -c 'import pytest; print(pytest.VERSION)'") == "0.1"


def test_the_active_environment_serves_all_but_new_projects(
    bench: Bench, registry: Registry, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    registry.wheel("alpha", "2.0")
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv(tmp_path / "active", distribution("alpha", "1.0"))))
    tree = project("alpha")
    assert bench.run(bench.open(tree).prepare(PYTHON, tree), tree, ALPHA) == "1.0"
    assert bench.run(bench.open(Tree({}), fresh=True).prepare(PYTHON, tree), tree, ALPHA) == "2.0"


def test_smolforges_own_environment_serves_only_if_it_has_everything(
    bench: Bench, registry: Registry, monkeypatch: pytest.MonkeyPatch
) -> None:
    registry.wheel("alpha", "1.0")
    prefix = str(virtualenv(bench.folder / "tool", distribution("beta", "1.0")))
    monkeypatch.setenv("VIRTUAL_ENV", prefix)
    monkeypatch.setattr(sys, "prefix", prefix)
    assert "active" in bench.open(project("beta")).prepare(PYTHON, project("beta")).description
    assert "built" in bench.open(project("alpha")).prepare(PYTHON, project("alpha")).description


def test_the_python_on_path_stands_in_when_nothing_can_be_installed(
    bench: Bench, registry: Registry, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    system = virtualenv(tmp_path / "system", distribution("alpha", "0.7"))
    monkeypatch.setenv("PATH", f"{system}/bin:{os.environ['PATH']}")
    tree = project("alpha")
    environments = bench.open(tree)
    environment = environments.prepare(PYTHON, tree)
    assert bench.run(environment, tree, ALPHA) == "0.7"
    assert environments.prepare(PYTHON, tree) == environment
    assert len(bench.installs) == 1
    assert "as it is" in notices(bench)
    with pytest.raises(InstallError):
        bench.open(Tree({}), fresh=True).prepare(PYTHON, tree)


@pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="no system Python")
def test_the_system_python_builds_too(bench: Bench, registry: Registry, monkeypatch: pytest.MonkeyPatch) -> None:
    registry.wheel("alpha", "1.0")
    monkeypatch.setenv("PATH", f"/usr/bin:{os.environ['PATH']}")
    tree = project("alpha")
    environment = bench.open(tree).prepare(PYTHON, tree)
    assert bench.run(environment, tree, "python -c 'import alpha, sys; print(sys.base_prefix)'") == "/usr"


def test_a_project_in_a_subfolder(bench: Bench, registry: Registry) -> None:
    registry.wheel("alpha", "1.0")
    stack = Stack("python", check="cd './the api' && python -m unittest", manifests=("pyproject.toml",))
    tree = Tree({f"the api/{path}": data for path, data in (project() | {"use.py": "import alpha"}).files.items()})
    environments = bench.open(tree)
    assert [each.path for each in environments.undeclared(stack, tree, tree.paths)] == ["the api/use.py"]
    changed = environments.add(stack, tree, ["alpha"])
    assert list(changed) == ["the api/pyproject.toml"]
    assert bench.run(environments.prepare(stack, tree | changed), tree, f"python -c 'import shop' && {ALPHA}") == "1.0"
    assert environments.hosts_reached


def test_no_fitting_interpreter(bench: Bench) -> None:
    tree = project(more='requires-python = ">=3.99"')
    with pytest.raises(InstallError, match=r"needs Python >=3\.99, and this machine has 3\."):
        bench.open(tree).prepare(PYTHON, tree)


def test_a_project_cannot_add_a_host(bench: Bench, registry: Registry, stranger: Registry) -> None:
    stranger.wheel("alpha", "6.0")
    tree = Tree({"requirements.txt": f"--index-url {stranger.url}/simple\nalpha\n"})
    environments = bench.open(tree)
    with pytest.raises(InstallError, match=f"--allow-host {stranger.host}"):
        environments.prepare(PYTHON, tree)
    assert environments.hosts_refused == (stranger.host,)
    assert not stranger.requests
    assert bench.run(bench.open(tree, allow_hosts=[stranger.host]).prepare(PYTHON, tree), tree, ALPHA) == "6.0"


def test_credentials_reach_the_registry_and_nothing_else(
    bench: Bench, registry: Registry, monkeypatch: pytest.MonkeyPatch
) -> None:
    registry.wheel("alpha", "1.0")
    registry.python("beta", "beta-1.0.tar.gz", tarred({"beta-1.0/setup.py": ""}))
    registry.authorization = "Basic " + base64.b64encode(b"me:opensesame").decode()
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:opensesame@{registry.host}/simple")
    environments = bench.open(project())
    environment = environments.prepare(PYTHON, project("alpha"))
    with pytest.raises(InstallError, match="only wheels") as failure:
        environments.add(PYTHON, project("alpha"), ["beta"])
    assert "/files/beta-1.0.tar.gz" not in registry.requests
    assert "opensesame" not in f"{environment} {failure.value} {bench.events} {snapshot(bench.home)}"


def test_a_missing_system_package_is_named(bench: Bench, registry: Registry) -> None:
    backend = "raise SystemExit('a.c:1:10: fatal error: libpq-fe.h: No such file or directory')"
    manifest = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    source = tarred({"alpha-1.0/pyproject.toml": manifest, "alpha-1.0/backend.py": backend})
    registry.python("alpha", "alpha-1.0.tar.gz", source)
    with pytest.raises(InstallError, match=r"`libpq-fe\.h` is missing from this machine"):
        bench.open(project()).add(PYTHON, project(), ["alpha"])


def test_local_wheels_need_no_index(
    bench: Bench, registry: Registry, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    registry.wheel("alpha", "1.0")
    (wheels := tmp_path / "wheels").mkdir()
    (wheels / "alpha-1.0-py3-none-any.whl").write_bytes(registry.pages["/files/alpha-1.0-py3-none-any.whl"])
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    tree = project("alpha")
    assert bench.run(bench.open(tree).prepare(PYTHON, tree), tree, ALPHA) == "1.0"
    assert not registry.requests


@pytest.mark.parametrize("name", ["", "-e .", "--pre", "./x", "a; rm x", "a @ https://x.invalid/a", "a.whl", "shop"])
def test_only_package_names_are_accepted(bench: Bench, name: str) -> None:
    with pytest.raises(InstallError, match=r"not a package|own code"):
        bench.open(project()).add(PYTHON, project(), [name])
    assert not bench.installs


@pytest.mark.registry
def test_real_packages_run_offline(bench: Bench) -> None:
    environments = bench.open(Tree({}), fresh=True)
    tree = project() | {"tests/test_a.py": "import shop, six\ndef test_a(): assert six.PY3\n"}
    tree |= environments.add(PYTEST, tree, ["six", "uv"])
    output = bench.run(environments.prepare(PYTEST, tree), tree, "pytest -q && uv run pytest -q")
    assert output.count("1 passed") == 2
    assert len(bench.installs) == 1
