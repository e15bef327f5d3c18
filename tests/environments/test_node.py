import json
import shutil

import pytest
from environments.support import NODE, Bench, Registry, Tree, snapshot

from smolforge.environments import InstallError
from smolforge.environments.installer import write_files
from smolforge.events import Notice
from smolforge.seams import Mount

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")

ALPHA = "node -p 'require(\"alpha\").version'"


def project(**fields: object) -> Tree:
    return Tree({"package.json": json.dumps({"name": "shop", **fields}), "index.js": ""})


def test_no_dependencies_means_no_install(bench: Bench) -> None:
    assert bench.open(project()).prepare(NODE, project()).mounts == ()
    assert not bench.installs


def test_add_keeps_the_formatting_and_names_no_mirror(bench: Bench, registry: Registry) -> None:
    registry.npm("alpha", "1.0.0")
    head = '\ufeff{\r\n\t"files": ["a", "b"],\r\n\t"scripts": {"preinstall": "exit 1"}'
    tree = Tree({"package.json": head + "\r\n}\r\n", "index.js": ""})
    changed = bench.open(tree, fresh=True).add(NODE, tree, ["alpha"], dev=True)
    added = ',\r\n\t"devDependencies": {\r\n\t\t"alpha": "^1.0.0"\r\n\t}\r\n}\r\n'
    assert changed["package.json"].decode() == head + added
    assert b"127.0.0.1" not in changed["package-lock.json"]

    tree |= changed
    environment = bench.open(tree).prepare(NODE, tree)
    assert bench.run(environment, tree, f"{ALPHA}; echo broken > node_modules/alpha/index.js || true").startswith(
        "1.0.0"
    )
    assert bench.run(environment, tree, ALPHA) == "1.0.0"
    assert bench.installs == [["package.json"]]

    registry.npm("alpha", "1.1.0")
    shutil.rmtree(bench.home)
    assert bench.run(bench.open(tree).prepare(NODE, tree), tree, ALPHA) == "1.0.0"


def test_own_modules_serve_until_a_dependency_is_added(bench: Bench, registry: Registry) -> None:
    registry.npm("alpha", "1.1.0")
    registry.npm("beta", "1.0.0")
    own = bench.root / "node_modules"
    write_files(own, {"alpha/index.js": b"exports.version = 'own'"})
    bench.own.append(Mount(own, own, "scratch"))
    tree, more = project(dependencies={"alpha": "1"}), project(dependencies={"alpha": "1", "beta": "1"})
    environments = bench.open(tree)
    assert bench.run(environments.prepare(NODE, tree), tree, ALPHA) == "own"
    assert bench.run(environments.prepare(NODE, more), more, ALPHA) == "1.1.0"
    assert list(snapshot(own)) == [own / "alpha/index.js"]


def test_workspace_members_resolve_to_the_copy(bench: Bench, registry: Registry) -> None:
    registry.npm("alpha", "1.0.0")
    member = {"name": "core", "version": "1.0.0", "dependencies": {"alpha": "1"}, "scripts": {"install": "exit 1"}}
    tree = project(workspaces=["packages/*"]) | {
        "packages/core/package.json": json.dumps(member),
        "packages/core/index.js": "module.exports = require('alpha').version",
    }
    assert bench.run(bench.open(tree).prepare(NODE, tree), tree, "node -p 'require(\"core\")'") == "1.0.0"


def test_install_scripts_run_without_the_token(bench: Bench, registry: Registry) -> None:
    registry.npm("alpha", "1.0.0", scripts={"install": 'env > seen; cat "$npm_config_userconfig" >> seen'})
    registry.authorization = "Bearer opensesame"
    with (bench.folder / "npmrc").open("a") as settings:
        settings.write(f"//{registry.host}/npm/:_authToken=opensesame\n")
    tree = project(dependencies={"alpha": "1"}) | {".npmrc": "allow-scripts=alpha"}
    assert "registry=" in bench.run(bench.open(tree).prepare(NODE, tree), tree, "cat node_modules/alpha/seen")
    assert "opensesame" not in str(snapshot(bench.home))


def test_a_script_runs_or_its_skipping_is_reported(bench: Bench, registry: Registry) -> None:
    registry.npm("alpha", "1.0.0", scripts={"install": "touch built"})
    tree = project(dependencies={"alpha": "1"})
    bench.open(tree).prepare(NODE, tree)
    bench.events.clear()
    environments = bench.open(tree)
    cached, _ = (environments.prepare(NODE, tree) for _ in range(2))
    if "built" in bench.run(cached, tree, "ls node_modules/alpha"):  # before npm 12
        assert (cached.warning, bench.events) == ("", [])
    else:
        assert "allowScripts" in cached.warning and cached.warning.endswith(": alpha.")
        assert bench.events == [Notice(cached.warning)]
    tree = project(dependencies={"alpha": "1"}, allowScripts={"alpha": True})
    approved = environments.prepare(NODE, tree)
    assert "built" in bench.run(approved, tree, "ls node_modules/alpha") and not approved.warning


def test_a_shrinkwrap_file_is_followed_and_updated(bench: Bench, registry: Registry) -> None:
    registry.npm("alpha", "1.0.0")
    registry.npm("beta", "1.0.0")
    first = bench.open(project(), fresh=True).add(NODE, project(), ["alpha"])
    tree = project() | {"package.json": first["package.json"], "npm-shrinkwrap.json": first["package-lock.json"]}
    registry.npm("alpha", "1.1.0")
    changed = bench.open(tree).add(NODE, tree, ["beta"])
    assert bench.installs[-1] == ["package-lock.json", "package.json"]
    assert sorted(changed) == ["npm-shrinkwrap.json", "package.json"]
    locked = json.loads(changed["npm-shrinkwrap.json"])["packages"]
    assert (locked["node_modules/alpha"]["version"], locked["node_modules/beta"]["version"]) == ("1.0.0", "1.0.0")


def test_a_project_cannot_add_a_host(bench: Bench, registry: Registry, stranger: Registry) -> None:
    tree = project(dependencies={"alpha": "1"}) | {".npmrc": f"registry={stranger.url}/npm/\n"}
    with pytest.raises(InstallError, match=f"--allow-host {stranger.host}"):
        bench.open(tree).prepare(NODE, tree)
    assert not stranger.requests


@pytest.mark.parametrize("name", ["", "-g", "../x", "user/repo", "a@file:x", "a@..", "a.tgz", "a;b", "a@$(b)"])
def test_only_package_names_are_accepted(bench: Bench, name: str) -> None:
    with pytest.raises(InstallError, match="not a package"):
        bench.open(project()).add(NODE, project(), [name])


@pytest.mark.parametrize("text", ["{", "[]", '{"dependencies": ["a"]}'])
def test_a_broken_manifest_is_named(bench: Bench, text: str) -> None:
    with pytest.raises(InstallError, match=r"Cannot read package\.json"):
        bench.open(project()).prepare(NODE, Tree({"package.json": text}))


@pytest.mark.registry
def test_a_real_package(bench: Bench) -> None:
    environments = bench.open(project())
    tree = project() | environments.add(NODE, project(), ["is-number@7"])
    assert bench.run(environments.prepare(NODE, tree), tree, "node -p 'require(\"is-number\")(1)'") == "true"
