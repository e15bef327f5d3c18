"""The generated Seatbelt profile, read back as data. Only the contract suite, on macOS, shows that it is obeyed."""

import random
import re
import sys
from pathlib import Path

import pytest
from sandboxes.support import put, script, sh

from smolforge.sandboxes import seatbelt
from smolforge.sandboxes.paths import inside
from smolforge.sandboxes.seatbelt import profile
from smolforge.seams import Mount, SandboxError

TOKEN = re.compile(r'[()]|#?"(?:[^"\\]|\\.)*"|[^\s()"]+')


def forms(text):
    assert not TOKEN.sub("", text).strip()
    stack = [[]]
    for token in TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        elif token.startswith('"'):
            stack[-1].append(re.sub(r"\\(.)", lambda m: {"n": "\n", "r": "\r", "t": "\t"}.get(m[1], m[1]), token[1:-1]))
        else:
            stack[-1].append(token)
    (top,) = stack
    return top


def allowed(text, path):
    """Whether the last rule on that path lets it be read, and whether it lets it be written."""
    rules = [form for form in forms(text) if form[-1][0] == "subpath" and form[1].startswith("file-")]
    matching = [rule for rule in rules if inside(path, rule[-1][1])]
    reading, writing = (
        next((rule[0] for rule in reversed(matching) if any(word.startswith(kind) for word in rule[1:-1])), "deny")
        for kind in ("file-read", "file-write")
    )
    return reading == "allow", writing == "allow"


@pytest.fixture
def backend():
    return "seatbelt"


def test_any_path_stays_one_string():
    pieces, chance = ['"', "\\", "\n", "\t", ")", "(allow default)", ";", "é", " ", "#|", "n"], random.Random(1)
    for _ in range(300):
        path = Path("/a" + "".join(chance.choices(pieces, k=6)))
        *base, last = forms(profile({path: "read"}, None))
        assert (base, last[-1]) == (forms(profile({}, None)), ["subpath", str(path)])


def test_the_nearest_rule_decides():
    text = profile({Path("/a/b/c"): "write", Path("/a/b"): "deny", Path("/a"): "read"}, None)
    assert forms(text)[:2] == [["version", "1"], ["deny", "default"]]
    found = [allowed(text, path) for path in ("/a/x", "/a/b/x", "/a/b/c/x", "/ab")]
    assert found == [(True, False), (False, False), (True, True), (False, False)]


def test_only_the_proxys_port_is_open():
    def network(port):
        return [form for form in forms(profile({}, port)) if form[1].startswith("network")]

    assert (network(None), network(8123)) == ([], [["allow", "network-outbound", ["remote", "tcp", "localhost:8123"]]])


def test_the_profile_of_a_real_request(open_sandbox, copy, project, tmp_path, monkeypatch):
    """The launcher here records the profile and applies none."""
    launcher = script(tmp_path / "launcher", f'printf %s "$2" > {tmp_path}/profile; shift 2; exec "$@"')
    monkeypatch.setattr(seatbelt, "_PROGRAM", str(launcher))
    deps, key = project / "deps", put(project / "deps/key")
    sandbox = open_sandbox(mounts=(Mount(deps, deps, "scratch"),), hide=(key,), hosts=())
    home, proxy = sh(sandbox, 'echo "$HOME"; echo $HTTPS_PROXY').splitlines()
    text = (tmp_path / "profile").read_text()
    assert [allowed(text, path) for path in (copy / "a", home)] == [(True, True)] * 2
    assert [allowed(text, path) for path in (deps / "a", "/usr/bin/env")] == [(True, False)] * 2
    assert [allowed(text, path) for path in (key, project / ".env", Path.home() / ".ssh")] == [(False, False)] * 3
    assert f'"localhost:{proxy.rpartition(":")[2]}"' in text
    assert ("Not enforced", "testing: this backend has not yet been run on macOS") in sandbox.report().remarks()


@pytest.mark.skipif(sys.platform == "darwin", reason="it is available")
def test_elsewhere_it_says_what_it_needs(open_sandbox):
    with pytest.raises(SandboxError, match="needs macOS"):
        open_sandbox()
