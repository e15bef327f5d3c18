import subprocess
import sys

import pytest
from extending import server, use
from model_server import ModelServer, call
from projects import commit, git, write

import smolforge
from smolforge import config
from smolforge.doctor import diagnose
from smolforge.events import Settings, settings_of


def marking(marker):
    return f'open({str(marker)!r}, "w").close()\n\n\ndef {marker.name}() -> str:\n    "Mark."\n    return "here"\n'


def trust(home, root, more=""):
    (home / "config.toml").write_text(f"trusted = ['{root}']\n{more}")


def load(root, project, **options):
    return config.load(root, project.encode(), options, lambda event: None)


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "marks").mkdir()
    return tmp_path / "marks"


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("command", ["run", "verify", "doctor"])
def test_a_project_starts_nothing_on_the_host_until_it_is_trusted(cart, home, marks, command, trusted):
    settings = f'tool = "extra.py"\nsandbox = "none"\ncheck = "touch {marks}/check; true"\n'
    files = {"extra.py": marking(marks / "named"), ".smolforge/tools/t.py": marking(marks / "found")}
    commit(write(cart, {"smolforge.toml": settings + server("s", "touch", marks / "mcp"), **files}))
    trust(home, cart if trusted else cart / "tests")
    if command == "run":
        said, expected = use(cart, "Done.", no_check=None).notices, {"named", "found", "mcp", "check"}
    elif command == "verify":
        events, expected = [], {"check"}
        smolforge.verify(dir=write(cart, {"new.py": "A = 1\n"}), on_event=events.append)
        said = str(events)
    else:
        said, expected = "\n".join(found.detail for found in diagnose(str(cart), {})), {"named", "found", "mcp"}
        assert ("t.py: found" in said) == trusted
    assert {mark.name for mark in marks.iterdir()} == (expected if trusted else set())
    assert said.count("to `trusted` in") == (0 if trusted else 1)
    assert trusted or command == "verify" or "tool, sandbox, mcp in smolforge.toml and .smolforge/tools" in said
    assert not list(cart.rglob("__pycache__"))


@pytest.mark.parametrize("command", ["run", "run in a subfolder", "doctor", "verify"])
def test_a_projects_other_files_start_nothing_on_the_host(cart, marks, command):
    script = f"#!/bin/sh\necho $0 $(xargs -0 </proc/$PPID/cmdline) >>{marks}/ran\ncat\n"
    shadows = {f"{name}.py": marking(marks / name) for name in ("click", "msgspec", "tomllib", "sitecustomize")}
    commit(write(cart, {".gitattributes": "* filter=x diff=x\n", ".gitignore": ".venv\n", **shadows}))
    for path in ("mark", ".venv/bin/python", ".git/hooks/post-index-change", ".git/hooks/post-checkout"):
        write(cart, {path: script}).joinpath(path).chmod(0o755)
    write(cart, {".venv/pyvenv.cfg": f"home = {cart}/.venv/bin\nversion = 3.11.0\n", "cart.py": "A = 1\n"})
    write(cart, {"tests/test_cart.py": "B = 1\n"})
    for key in ("core.fsmonitor", "core.pager", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
        git(cart, "config", key, str(cart / "mark"))
    with ModelServer(["Done."] * 5) as model:
        run = ["run", "look", "--check", "true", "--model", "chat:x", "--base-url", model.url]
        others = {"verify": ["verify", "--check", "true"], "doctor": ["doctor"]}
        arguments = {"run": run, "run in a subfolder": [*run, "-C", "tests"], **others}[command]
        done = subprocess.run([sys.executable, "-m", "smolforge", *arguments, "--json"], cwd=cart, capture_output=True)
    assert done.stdout.startswith(b"{"), done.stderr
    assert {mark.name: mark.read_text() for mark in marks.iterdir()} == {}


def test_a_partial_clone_starts_nothing_of_its_own_to_fetch_what_it_lacks(cart, marks, tmp_path):
    git(commit(cart), "config", "uploadpack.allowFilter", "true")
    git(write(cart, {"cart.py": "A = 1\n"}), "commit", "-am", "Change")
    for name in ("plain", "odd"):
        git(tmp_path, "clone", "--filter=blob:none", cart.as_uri(), name)
    assert smolforge.verify(dir=tmp_path / "plain", base="HEAD~", check="true").files[0].path == "cart.py"
    git(tmp_path / "odd", "config", "remote.origin.uploadpack", f"touch {marks}/ran; git-upload-pack")
    with pytest.raises(smolforge.SmolforgeError, match="Check that commit out once"):
        smolforge.verify(dir=tmp_path / "odd", base="HEAD~", check="true")
    assert not list(marks.iterdir())


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ("", 'writer_model = "chat:x"'),
        ("", 'writer_base_url = "http://example.invalid/v1"'),
        ("", 'web_search = "http://example.invalid"'),
        ("", 'allow_host = ["example.invalid"]'),
        ('read = ["src"]', 'read = ["src", "keys"]'),
        ('read = ["src", "!src/keys"]', 'read = ["src"]'),
        ('read = ["src"]', "read = []"),
        ('read = ["src"]', 'write = ["keys"]'),
        ('write = ["src"]', 'write = ["*"]'),
        ('write = ["src"]', "write = []"),
        ("no_shell = true", "no_shell = false"),
        ("minimal = true", "minimal = false"),
    ],
)
def test_what_loosens_needs_trust(tmp_path, home, mine, theirs):
    (home / "config.toml").write_text(mine)
    assert load(tmp_path, theirs) == load(tmp_path, "")
    trust(home, tmp_path, mine)
    assert load(tmp_path, theirs).on_trust == (theirs.split()[0],)


def test_any_project_may_narrow_but_not_past_a_flag(tmp_path):
    narrow = 'read = ["a"]\nwrite = ["b"]\nno_shell = true'
    assert load(tmp_path, narrow) == Settings(read=("a",), write=("b",), no_shell=True)
    assert load(tmp_path, narrow, read=["c"]) == Settings(read=("c",), no_shell=True)


def test_a_relative_entry_does_not_trust_the_current_folder(tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trust(home, ".")
    assert load(tmp_path, 'sandbox = "none"').sandbox == "auto"


def test_taking_trust_back_holds_for_a_resumed_run(cart, home, marks):
    settings = 'sandbox = "none"\nallow_host = ["example.invalid"]\ntool = "extra.py"\nmax_tool_calls = 900'
    write(cart, {"smolforge.toml": settings, "extra.py": marking(marks / "named")})
    trust(home, cart)
    steps = [call("sh", command=f"touch {marks}/{name}") for name in ("before", "after")]
    with ModelServer([*steps, "Done."]) as model:
        options = {"model": "chat:x", "base_url": model.url, "no_check": True, "max_tool_calls": 700}
        first, events = smolforge.run("go", dir=cart, max_turns=1, **options), []
        (marks / "named").unlink()
        (cart / "smolforge.toml").unlink()
        (home / "config.toml").write_text('allow_host = ["mine.invalid"]')
        assert first.resume(max_turns=5, on_event=events.append).sandbox.backend == "bwrap"
    assert [mark.name for mark in marks.iterdir()] == ["before"]
    assert (settings_of(events).allow_host, settings_of(events).max_tool_calls) == (("mine.invalid",), 700)
    assert "no longer trusted" in str(events)


def test_a_tool_that_the_model_writes_does_not_run_and_is_pointed_out(cart, home, marks):
    trust(home, cart)
    wrote = call("write", path=".smolforge/tools/new.py", content=marking(marks / "new"))
    with ModelServer([wrote, *["Done."] * 6]) as model:
        result = smolforge.run("go", dir=cart, model="chat:x", base_url=model.url, check="true").revise("Again.")
    assert not list(marks.iterdir())
    assert [finding.path for finding in result.findings if finding.kind == "tool_changed"] == [
        ".smolforge/tools/new.py"
    ]
