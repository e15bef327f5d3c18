import shutil
import sys
from pathlib import Path

import pytest
from environments.support import Bench, Registry, Tree

from smolforge.environments import Environment, InstallError
from smolforge.environments.go import _settings_file
from smolforge.environments.installer import write_files
from smolforge.events import Stack

RUST, GO = Stack("rust"), Stack("go")
CRATE = Tree({"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n', "src/main.rs": ""})
MODULE = Tree({"go.mod": "module shop\n\ngo 1.19\n"})


@pytest.mark.parametrize(("stack", "tree"), [(RUST, CRATE), (GO, MODULE)])
def test_no_dependencies_means_no_install(bench: Bench, stack: Stack, tree: Tree) -> None:
    assert bench.open(tree).prepare(stack, tree).description == "no dependencies"
    assert not bench.installs


@pytest.mark.parametrize(("stack", "tree"), [(RUST, CRATE), (GO, MODULE)])
@pytest.mark.parametrize("name", ["--git=x", "../x", "a;b", "https://x.invalid/a"])
def test_only_package_names_are_accepted(bench: Bench, stack: Stack, tree: Tree, name: str) -> None:
    with pytest.raises(InstallError, match="is not a"):
        bench.open(tree).add(stack, tree, [name])


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_a_crate_is_fetched_then_built_offline(bench: Bench, registry: Registry) -> None:
    registry.crate("alpha", "1.2.0", "pub const N: u8 = 7;")
    tree = CRATE | {"src/main.rs": 'fn main() { println!("{}", alpha::N); }'}
    tree |= bench.open(tree).add(RUST, tree, ["alpha"])
    assert b'alpha = "1.2.0"' in tree.files["Cargo.toml"]
    assert bench.run(bench.open(tree).prepare(RUST, tree), tree, "cargo run -q && test ! -e target") == "7"
    assert len(bench.installs) == 1


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize(("setting", "script"), [("", "build.rs"), ('build = "make/it.rs"\n', "make/it.rs")])
def test_a_package_that_links_a_library_is_fetched(bench: Bench, registry: Registry, setting: str, script: str) -> None:
    registry.crate("alpha", "1.2.0", "")
    manifest = CRATE.files["Cargo.toml"].decode() + f'links = "z"\n{setting}[dependencies]\nalpha = "1"\n'
    tree = CRATE | {"Cargo.toml": manifest, script: "fn main() {}"}
    assert bench.open(tree).prepare(RUST, tree).description == "fetched from Cargo.toml"


@pytest.mark.parametrize(("platform", "folder"), [("linux", "xdg"), ("darwin", "Library/Application Support")])
def test_go_settings_are_read_where_go_writes_them(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, platform: str, folder: str
) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    monkeypatch.delenv("GOENV", raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    assert _settings_file() == tmp_path / folder / "go/env"
    monkeypatch.setenv("GOENV", "/elsewhere")
    assert _settings_file() == Path("/elsewhere")


@pytest.mark.skipif(not shutil.which("go"), reason="needs go")
def test_a_module_is_fetched_then_built_offline(
    bench: Bench, registry: Registry, monkeypatch: pytest.MonkeyPatch
) -> None:
    registry.module("example.test/alpha", "v1.2.0", "package alpha\nconst N = 7\n")
    # Go never sends a loopback address through a proxy, so this registry is laid out on disk.
    write_files(bench.folder, {path.lstrip("/"): data for path, data in registry.pages.items()})
    monkeypatch.setenv("GOPROXY", (bench.folder / "go").as_uri())
    tree = MODULE | {"main.go": 'package main\nimport "example.test/alpha"\nfunc main() { println(alpha.N) }\n'}
    tree |= bench.open(tree).add(GO, tree, ["example.test/alpha"])
    assert tree.files["go.mod"].endswith(b"require example.test/alpha v1.2.0\n")
    assert bench.run(bench.open(tree).prepare(GO, tree), tree, "go run .") == "7"
    assert bench.installs == [["go.mod"]]
    shutil.rmtree(bench.home)
    assert bench.run(bench.open(tree).prepare(GO, tree), tree, "go run .") == "7"


def test_a_configured_stack_fills_its_folder_from_the_manifests(bench: Bench) -> None:
    install = 'mkdir "$SMOLFORGE_ENV/bin" && install -m 755 tool.deps "$SMOLFORGE_ENV/bin/tool"'
    stack = Stack("mine", manifests=("*.deps",), install=install)
    tree = Tree({"tool.deps": "#!/bin/sh\necho one\n", "main.mine": ""})
    environments = bench.open(tree)
    environment = environments.prepare(stack, tree)
    assert bench.run(environment, tree, "tool") == "one"
    assert environments.prepare(stack, tree | {"main.mine": "edited"}) == environment
    assert bench.installs == [["tool.deps"]]
    assert bench.run(environments.prepare(stack, tree | {"tool.deps": "#!/bin/sh\necho two\n"}), tree, "tool") == "two"


def test_an_install_that_hangs_is_stopped(bench: Bench) -> None:
    with pytest.raises(InstallError, match="time limit"):
        bench.open(Tree({}), timeout=0.2).prepare(Stack("mine", install="sleep 600"), Tree({}))


@pytest.mark.parametrize("stack", [None, Stack("unknown")])
def test_without_a_package_manager(bench: Bench, stack: Stack | None) -> None:
    environments = bench.open(Tree({}))
    assert environments.prepare(stack, Tree({})) == Environment()
    with pytest.raises(InstallError, match="No package manager"):
        environments.add(stack, Tree({}), ["a"])
