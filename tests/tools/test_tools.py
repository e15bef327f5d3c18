"""The tools, as a model meets them."""

import pytest
from model_server import ToolCall, call
from projects import outputs_of, write


def test_a_path_that_leaves_the_project_is_refused(cart, tmp_path):
    outside = write(tmp_path / "outside", {"secret.txt": "marker"})
    (cart / "link").symlink_to(outside)
    paths = ["../outside/secret.txt", str(outside / "secret.txt"), "link/secret.txt", "/tmp/x", "tests/../../x"]
    tries = [
        c
        for p in paths
        for c in (call("read", path=p), call("write", path=p, content="x"), call("search", pattern=".", path=p))
    ]
    result, outputs = outputs_of(cart, *tries)
    assert all("outside the project" in output for output in outputs)
    assert (result.files, (outside / "secret.txt").read_text()) == ((), "marker")


def test_an_absolute_path_inside_the_project_works(cart):
    result, _ = outputs_of(cart, call("write", path=str(cart / "a/b.txt"), content="x"))
    assert [file.path for file in result.files] == ["a/b.txt"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (ToolCall("sh", '{"command": "ls'), "Bad arguments for sh(command)"),
        (ToolCall("sh", "[1]"), "Expected `object`"),
        (ToolCall("sh", '{"command": "\\ud800"}'), "Bad arguments"),
        (call("sh"), "missing required field `command`"),
        (call("sh", command="ls", cwd="/"), "unknown field `cwd`"),
        (call("sh", command="a\0b"), "NUL"),
        (call("write", path="a", content=3), "Expected `str`"),
        (call("write", path="tests", content=""), "directory"),
        (call("write", path=".git/config", content=""), "git's own"),
        (call("read", path="missing"), "No such file"),
        (call("read", path="cart.py", start=99), "only 6 lines"),
        (call("edit", path="cart.py", old="total", new="x"), "line"),
        (call("install", packages=["--index-url=x"]), "--index-url"),
        (call("launch"), "There is no tool"),
        (call("dispute", path="a", test="b", reason="c"), "There is no tool"),
    ],
)
def test_a_bad_call_is_a_result_for_the_model(cart, bad, message):
    result, (output,) = outputs_of(cart, bad)
    assert output.startswith("Error: ")
    assert message in output
    assert result.files == ()


def test_read_pages_and_search_is_bounded_and_literal_about_the_shell(cart):
    write(cart, {"long.txt": "".join(f"line {n}\n" for n in range(1, 1001)), "odd.txt": "it's -$(touch x)\n"})
    result, outputs = outputs_of(
        cart,
        call("read", path="long.txt", start="999", lines=None),
        call("search", pattern="^line"),
        call("search", pattern=r"-\$\(touch x\)"),
        call("search", pattern="nowhere"),
    )
    assert outputs[0] == "[lines 999-1000 of 1000]\nline 999\nline 1000"
    assert (outputs[1].count("\n"), "There are more" in outputs[1]) == (100, True)
    assert outputs[2:] == ["odd.txt:1:it's -$(touch x)", "No match."]
    assert result.files == ()


def test_sh_reports_exits_limits_and_long_output(cart):
    commands = ["echo no; exit 3", "sleep 600", "seq 1000000", "printf '\\377'"]
    _, outputs = outputs_of(cart, *(call("sh", command=command) for command in commands), command_timeout=2)
    assert outputs[:2] == ["no\n[exit 3]", "[stopped at the limit on time]"]
    assert (outputs[2][:4], outputs[2][-7:], len(outputs[2]) < 17_000) == ("1\n2\n", "1000000", True)
    assert outputs[3] == "\ufffd"
