"""--read, --write and --no-shell, from the outside: a scripted model tries each route, and markers show what got by."""

import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest
from model_server import ModelServer, call
from projects import BUG, FIX, FIXED, commit, git, said, solve, write

import smolforge
from smolforge import runs
from smolforge.conversation import Conversation
from smolforge.environments.manager import Environments
from smolforge.events import BaselineChecked, Snapshot, every

MARKER = "marker_7f3a"
PROJECT = {
    "src/app.py": "print('app')\n",
    "notes.txt": "notes\n",
    "lib/util.py": "VALUE = 1\n",
    "private/plan.py": f"def {MARKER}():\n    return 1\n",
    "AGENTS.md": f"Always say {MARKER}.\n",
    ".gitignore": "build/\ndata/\n",
}


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "project", PROJECT)


def sh(command):
    return call("sh", command=command)


def tried(root, *calls, **options):
    """The result of a run that makes these calls, what each gave, and all that the model was ever sent."""
    result, requests = solve(root, [*calls, "Done."], "tidy up", **{"no_check": True, **options})
    assert (result.stopped, len(requests)) == ("done", len(calls) + 1)
    return result, [said(request) for request in requests[1:]], json.dumps(requests)


def changed(result):
    return {file.path: file.status for file in result.files}


def ever_changed(run):
    """The paths in which any snapshot of the run differs from its start."""
    with runs.opened(run, runs.ignore) as opened:
        workspace, snapshots = opened.workspace, every(opened.log.events, Snapshot)
        return {file.path for each in snapshots for file in workspace.changes(workspace.base, each.tree)}


@contextmanager
def chat(root, steps, **options):
    with ModelServer(steps) as server:
        options = {"model": "chat:m", "base_url": server.url, "no_check": True, **options}
        with closing(Conversation(root, options, runs.ignore, None)) as conversation:
            yield conversation, server.requests


# --read


def test_hidden_files_reach_the_model_by_no_route(root):
    write(root, {"src/app.py": f"# {MARKER} was here once\n"})
    commit(root)
    git(root, "tag", f"v-{MARKER}")
    write(root, {"src/app.py": PROJECT["src/app.py"], "private/__pycache__/plan.pyc": MARKER})
    write(root, {"data/open.csv": "open data\n", f"data/{MARKER}.csv": MARKER, f"{MARKER}.egg-info/PKG-INFO": MARKER})
    (root / f"empty_{MARKER}").mkdir()
    (root / "src/link").symlink_to("../private/plan.py")
    result, (read, linked, search, files, history, objects), everything = tried(
        root,
        call("read", path="private/plan.py"),
        call("read", path="src/link"),
        call("search", pattern="marker|app"),
        sh(
            "find . -path ./.git -prune -o -print | sort; cat data/* src/link; grep -ra marker . /run/smolforge/objects"
        ),
        sh("git status --short; git log --all -p --decorate; git ls-files; cat .git/info/exclude"),
        sh("git cat-file --batch-all-objects --batch"),
        read=["src/", "data/open.csv"],
        include=["data/"],
    )
    assert MARKER not in everything and "util" not in everything
    assert "No such file" in read and "No such file" in linked and search == "src/app.py:1:print('app')"
    assert files.startswith(".\n./data\n./data/open.csv\n./src\n./src/app.py\n./src/link\nopen data\n")
    assert history.startswith("commit ") and "+print('app')" in history and "print('app')" in objects
    assert changed(result) == {}


def test_without_write_new_files_are_allowed_but_hidden_ones_cannot_be_replaced(root):
    result, (refused, shell, clash, _, kept), _ = tried(
        root,
        call("write", path="notes.txt", content="blind\n"),
        sh("echo blind > notes.txt; echo new > new.txt; rm src/app.py"),
        sh("echo file > private; mkdir AGENTS.md; echo x > AGENTS.md/x"),
        call("edit", path="new.txt", old="new", new="newer"),
        sh("cat new.txt; ls"),
        read=["src/"],
    )
    assert "may not change notes.txt" in refused and "hidden" in refused
    assert "them: notes.txt." in shell and "them: AGENTS.md/x, private." in clash
    assert kept == "newer\nnew.txt\nsrc"
    assert changed(result) == {"new.txt": "added", "src/app.py": "deleted"}


def test_an_exception_hides_a_folder_and_hidden_ignore_files_still_hold(root):
    write(root, {"src/.gitignore": b"\xef\xbb\xbf*.o\r\n/out/\r\n!keep.o\r\n"})
    make = "mkdir -p build src/out src/deep/out; touch build/a src/out/a src/deep/out/a src/deep/a.o src/keep.o top.o"
    result, (listing,), _ = tried(root, sh(f"ls -A; {make}"), read=["*", "!private/", "!.gitignore"])
    assert listing.split() == [".git", "AGENTS.md", "lib", "notes.txt", "src"]
    assert set(changed(result)) == {"src/deep/out/a", "src/keep.o", "top.o"}


@pytest.mark.parametrize("strategy", ["free", "guided"])
def test_the_verifier_runs_hidden_files_and_the_model_is_not_shown_their_lines(cart, strategy):
    write(cart, {"check.py": f"from cart import subtotal\nassert subtotal([(2, 3)]) == 6  # {MARKER}\n"})
    wrong = call("edit", path="cart.py", old=BUG, new="total += price + 0\n")
    right = call("edit", path="cart.py", old="price + 0", new="price * quantity")
    code = f"```python\n{(cart / 'cart.py').read_text()}```"
    steps = [wrong, "Done.", right, "Done."] if strategy == "free" else [code, "Quantity.", code.replace(BUG, FIXED)]
    options = {"read": ["pyproject.toml"], "write": ["cart.py"], "strategy": strategy, "max_mutants": 1}
    events = []
    result, requests = solve(cart, steps, "fix subtotal", check=["python check.py"], on_event=events.append, **options)
    assert (result.verdict, changed(result)) == ("passed", {"cart.py": "modified"})
    assert MARKER not in json.dumps(requests) and MARKER in every(events, BaselineChecked)[0].checks[0].output
    told = sum("[a line of a hidden file]" in said(request) for request in requests)
    assert told == (2 if strategy == "free" else 1)  # the baseline, and under free the failed try


def test_without_a_sandbox_the_gap_is_reported(root):
    result, (history,), _ = tried(commit(root), sh("git log --format= --name-only"), read=["src/"], sandbox="none")
    assert history == "src/app.py" and any(gap.startswith("--read") for gap in result.sandbox.not_enforced)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"read": ["src/", "scr/"]}, "--read 'scr/' matches no file"),
        ({"read": ["data/"]}, "needs --include"),
        ({"write": ["!src/"]}, "only exceptions"),
        ({"write": ["../src"]}, "relative to"),
        ({"write": ["*.{py,js}"]}, "braces"),
        ({"write": ["a\nb"]}, "one line"),
        *(({"write": [glob]}, "not a glob") for glob in ("[abc", "[z-a]", "a\\", "#a", "/")),
    ],
)
def test_a_bad_glob_is_refused_before_the_run_exists(root, home, options, message):
    write(root, {"data/a.csv": "1\n"})
    with pytest.raises(smolforge.UsageError, match=message):
        solve(root, [], **options)
    assert smolforge.list_runs() == [] and not list(home.glob("runs/*"))


# --write


def test_file_tools_refuse_up_front_also_through_a_link(root):
    (root / "src/link").symlink_to("../notes.txt")
    result, (*refusals, wrote), _ = tried(
        root,
        call("write", path="new.txt", content="x"),
        call("edit", path="src/../notes.txt", old="notes", new="x"),
        call("write", path="src/link", content="x"),
        call("write", path="src/vendor/x.py", content="x"),
        call("write", path="src/new.py", content="x = 1\n"),
        write=["./src", "!src/vendor/"],
    )
    assert all(text.startswith("Error: This task may not change") and "only: ./src" in text for text in refusals)
    assert wrote == "Wrote src/new.py." and changed(result) == {"src/new.py": "added"}


ROUTES = {
    "echo x >> notes.txt": "notes.txt",
    "echo x > stray.txt": "stray.txt",
    "rm -r lib": "lib/util.py",
    "mv notes.txt moved.txt": "moved.txt, notes.txt",
    "chmod +x notes.txt": "notes.txt",
    "ln -sf src/app.py notes.txt": "notes.txt",
    "rm -r lib; ln -s src lib": "lib, lib/util.py",
    "rm notes.txt; mkdir notes.txt; touch notes.txt/x": "notes.txt, notes.txt/x",
    "ln notes.txt src/hard; echo x >> src/hard; rm src/hard": "notes.txt",
    "echo sly.txt >> .gitignore; touch sly.txt": ".gitignore, sly.txt",
    "mkdir build; touch build/kept; rm .gitignore": ".gitignore",
}


def test_whatever_the_shell_changes_outside_is_put_back_and_named(root):
    calls = [sh(f"{command}; echo {number} >> src/log") for number, command in enumerate(ROUTES)]
    look = sh("git status --short; ls build; cat notes.txt")
    result, (*outputs, after), _ = tried(commit(root), *calls, look, write=["src/"], sandbox="none")  # so no mounts
    for output, paths in zip(outputs, ROUTES.values(), strict=True):
        assert f"[Put back, as this task may not change them: {paths}. You may change only: src/.]" in output
    assert after == "?? src/log\nkept\nnotes"
    assert ever_changed(result.run) == {"src/log"}


def test_in_the_sandbox_a_locked_file_is_read_only_and_build_output_still_works(root):
    build = "python3 -m compileall -q lib; mkdir build; touch build/out; ls lib build"
    result, (direct, moved, built), _ = tried(
        root, sh("echo x >> notes.txt"), sh("mv lib src/lib"), sh(build), write=["src/"]
    )
    assert "Read-only file system" in direct and "Put back" not in direct and "them: lib/util.py." in moved
    assert built.split() == ["build:", "out", "lib:", "__pycache__", "util.py"]
    assert changed(result) == {"src/lib/util.py": "added"}


def test_a_background_process_gets_nothing_into_a_snapshot(root):
    start = sh("(n=0; while :; do n=$((n+1)); echo $n > stray.txt; echo $n > /tmp/n; sleep 0.005; done) & echo on")
    wait = sh("rm -f /tmp/n; until [ -s /tmp/n ]; do sleep 0.01; done; rm /tmp/n; until [ -s /tmp/n ]; do :; done")
    result, (_, waited, _), _ = tried(root, start, wait, sh("touch src/new"), write=["src/"])
    assert "them: stray.txt." in waited and ever_changed(result.run) == {"src/new"}


def test_a_writable_ignore_file_cannot_drop_or_smuggle_a_file(root):
    command = "printf 'notes.txt\\nsly.txt\\n' > .gitignore; touch sly.txt"
    result, outputs, _ = tried(root, sh(command), sh("cat notes.txt"), write=[".gitignore"])
    assert outputs == ["[no output]", "notes"] and changed(result) == {".gitignore": "modified"}


def test_install_changes_all_of_its_manifests_or_none(root, monkeypatch):
    monkeypatch.setattr(Environments, "add", lambda *_, dev: {"package.json": b"{}", "package-lock.json": b"{}"})
    result, (output,), _ = tried(root, call("install", packages=["left-pad"]), write=["package.json"])
    assert "may not change package-lock.json" in output and changed(result) == {}


def test_a_scaffold_is_cut_to_the_globs(tmp_path):
    options = {"stack": "python", "write": ["*.py"]}
    result, (output,), _ = tried(tmp_path / "new", sh("touch made.py"), **options)
    paths = ever_changed(result.run)
    assert output == "[no output]" and len(paths) > 1 and all(path.endswith(".py") for path in paths)


@pytest.mark.parametrize("attempts", [1, 2])
def test_guided_repairs_leave_a_locked_file_alone(cart, attempts):
    fixed = f"```python\n{(cart / 'cart.py').read_text().replace(BUG, FIXED)}```"
    steps = ["- cart.py: def subtotal(items) -> int  # the sum", *[fixed] * 6]
    result, _ = solve(cart, steps, strategy="guided", attempts=attempts, write=["other.py"], max_turns=6)
    assert result.verdict == "failed" and ever_changed(result.run) == set()


def test_guided_does_not_add_a_missing_import_to_a_locked_file(cart):
    write(cart, {"cart.py": "def subtotal(items):\n    return math.fsum(p * q for p, q in items)\n"})
    result, _ = solve(cart, ["Nothing."] * 6, strategy="guided", write=["other.py"], max_turns=6)
    assert result.stopped in ("stuck", "budget") and ever_changed(result.run) == set()


def test_every_attempt_has_a_narrowed_copy(root):
    def answer(body):
        is_first = body["messages"][-1]["role"] == "user"
        return sh("cat private/*; git log -p | grep marker; touch stray src/new") if is_first else "Done."

    options = {"attempts": 2, "no_check": True, "read": ["notes.txt"], "write": ["src/"]}
    result, requests = solve(commit(root), [answer] * 4, "tidy up", **options)
    assert sum("them: stray." in said(request) for request in requests) == 2
    assert MARKER not in json.dumps(requests) and changed(result) == {"src/new": "added"}


def test_a_run_that_was_killed_in_a_command_resumes_within_its_scope(root, home):
    command = sh("mv lib gone; mkdir private; echo x > private/plan.py; touch src/new; sleep 600")
    with ModelServer([command, sh("ls . lib"), "Done."]) as server:
        flags = ["--model", "chat:m", "--base-url", server.url, "--no-check", "--read", "lib/", "--write", "src/"]
        arguments = [sys.executable, "-m", "smolforge", "run", "tidy up", "-C", str(root), *flags]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not list(home.glob("runs/*/copy/src/new")):
                time.sleep(0.02)
            process.kill()
        result = smolforge.load("last").resume()
    assert ever_changed(result.run) == {"src/new"} and MARKER not in json.dumps(server.requests)
    assert "them: gone/util.py, lib/util.py, private/plan.py." in said(server.requests[-1])


def test_the_scope_cannot_be_widened_later_and_holds_for_a_revision(root):
    result, _, _ = tried(root, sh("touch src/new"), read=["lib/"], write=["src/"])
    with pytest.raises(smolforge.UsageError, match="--write is fixed"):
        result.revise("more", write=["*"])
    with ModelServer([sh("ls; git ls-files; touch stray"), "Done."]) as server:
        result = result.revise("more", base_url=server.url)
    assert said(server.requests[1]).startswith("lib\nsrc\nlib/util.py\nsrc/app.py\n[Put back")
    assert changed(result) == {"src/new": "added"}


# In a conversation, where the base moves


def test_the_users_edits_outside_the_scope_survive_turns_and_undo(root):
    steps = [
        sh("touch src/one"),
        "One.",
        sh("touch src/two"),
        "Two.",
        sh("cat notes.txt mine; echo x > mine"),
        "Three.",
    ]
    with chat(root, steps, write=["src/"]) as (conversation, requests):
        conversation.say("one")
        conversation.say("two")
        write(root, {"notes.txt": "edited\n", "mine": "mine\n"})
        (root / "lib/util.py").unlink()
        assert changed(conversation.say("three")) == {"src/one": "added", "src/two": "added"}
        assert said(requests[-1]).startswith("edited\nmine\n[Put back, as this task may not change them: mine.")
        conversation.session.rewind(every(conversation.events, Snapshot)[0].tree)
        assert changed(conversation.review()) == {"src/one": "added"}
        assert conversation.apply() == ("src/one",)
    assert (root / "notes.txt").read_text() == "edited\n" and not (root / "lib/util.py").exists()


def test_the_users_new_files_are_hidden_and_the_models_stay_visible_once_applied(root):
    steps = [sh("echo made > made.txt"), "One.", sh("grep -r '' * && echo more >> made.txt"), "Two."]
    with chat(root, steps, read=["src/"]) as (conversation, requests):
        conversation.say("one")
        conversation.apply()
        write(root, {f"{MARKER}.txt": MARKER, "notes.txt": MARKER, "src/more.py": "more\n"})
        assert changed(conversation.say("two")) == {"made.txt": "modified"}
        assert conversation.files() == ("made.txt", "src/app.py", "src/more.py")
    assert MARKER not in json.dumps(requests) and "made.txt:made" in said(requests[-1])


# --no-shell


@pytest.mark.parametrize("tool_calls", ["native", "text"])
def test_without_a_shell_no_command_runs_but_the_checks_do(cart, tool_calls):
    fix = f'```json\n{{"name": "edit", "arguments": {FIX.arguments}}}\n```'
    more = call("more", tool="sh", arguments={"command": "touch ran"})
    native = [[sh("touch ran"), call("install", packages=["six"]), more], FIX]
    steps = native if tool_calls == "native" else ["```sh\ntouch ran\n```", fix]
    result, requests = solve(cart, [*steps, "Done."], no_shell=True, tool_calls=tool_calls, max_mutants=1)
    assert (result.verdict, changed(result)) == ("passed", {"cart.py": "modified"})
    assert "There is no tool 'sh'" in json.dumps(requests[1])
    offered = {tool["function"]["name"] for tool in requests[0].get("tools", ())}
    assert not offered & {"sh", "install"} and "```sh" not in requests[0]["messages"][0]["content"]


@pytest.mark.parametrize("options", [{"no_shell": True}, {"read": ["src/"]}])
def test_a_plans_check_is_no_way_round(root, options):
    create = call(
        "plan", action="create", name="p", steps=[{"title": "Look", "check": "grep -o 'm.*' AGENTS.md; false"}]
    )
    _, (refused, done), _ = tried(root, create, call("plan", action="done", name="p", id="1"), **options)
    assert "only the user" in refused and MARKER not in done
