import json
import subprocess
import sys

import pytest
from extending import REPOSITORY, use
from model_server import ModelServer, call
from projects import FIXED, write

from smolforge import UsageError
from smolforge.events import Reached

HELLO = 'def hello(name: str) -> str:\n    """Greet à la carte."""\n    print("noise")\n    return f"Hé {name}"\n'
VARIED = '''\
from __future__ import annotations
import asyncio, dataclasses, os, sys, time
from os.path import join
from pathlib import Path
from _shared import WORD

@dataclasses.dataclass
class Point:
    x: int

def helper(anything): ...

async def later(point: Point, *, tags: list[str] = ["a"], where: Path = Path("b"), note: str | None) -> Unknown:
    """Wait."""
    await asyncio.sleep(0)
    return {"point": point, "tags": tags, "where": where / WORD, "note": note}

def act(how: str):
    """Misbehave."""
    exec(how)

def sh() -> int:
    """Not the shell."""
    return 7
'''


def test_the_example_in_the_docs_acts_on_the_copy(cart):
    example = REPOSITORY / "examples/tools/todos.py"
    assert f"```python\n{example.read_text()}```" in (REPOSITORY / "docs/extending.md").read_text()
    used = use(
        cart, call("todos"), call("write", path="a.py", content="# TODO more\n"), call("todos"), tool=str(example)
    )
    assert (used.outputs[0], used.outputs[2]) == ("none", "./a.py:1:# TODO more")
    assert used.of(Reached)[0] == Reached("todos", str(example))
    (spec,) = (tool["function"] for tool in used.requests[0]["tools"] if tool["function"]["name"] == "todos")
    assert list(spec["parameters"]["properties"]) == ["folder"]


def test_whatever_a_tool_does_is_a_result(cart, home):
    write(home / "tools", {"varied.py": VARIED, "_shared.py": "WORD = 'c'"})
    expected = {
        "print('shown')": "shown",
        "1 / 0": "Error: ZeroDivisionError: division by zero (varied.py, line 20)",
        "sys.exit(3)": "Error: SystemExit: 3 (varied.py, line 20)",
        "os._exit(4)": "Error: Its process ended.\n[exit 4]",
        "time.sleep(120)": "Error: It gave no answer in 5 seconds, and was stopped.",
        "print(os.getcwd())": str(cart),
        "pass": "[no output]",
    }
    calls = [call("later", point={"x": "1"}, where="d", note=None), call("later"), call("sh_2")]
    used = use(cart, calls + [call("act", how=how) for how in expected], command_timeout=5)
    assert json.loads(used.outputs[0]) == {"point": {"x": 1}, "tags": ["a"], "where": "d/c", "note": None}
    assert "Bad arguments for later" in used.outputs[1]
    assert used.outputs[2:] == ["7", *expected.values()]
    assert "already a tool sh" in used.notices and not {"helper", "join"} & set(used.equipped.tools)
    assert not list(home.glob("tools/__pycache__"))


def test_a_faulty_file_is_named_and_the_others_load(cart, home):
    faults = {
        "syntax.py": ("def f(:", "SyntaxError"),
        "untyped.py": ('def f(a):\n    "Doc."', "In f(), `a` has no type"),
        "bare.py": ("def f(a: int): ...", "It has no tool"),
    }
    saved = {"utf16.py": HELLO.replace("\n", "\r\n").encode("utf-16"), "utf8.py": HELLO.encode("utf-8-sig")}
    write(home / "tools", {name: text for name, (text, _) in faults.items()} | saved)
    used = use(cart, [call("hello", name="you"), call("hello_2", name="you")])
    assert used.outputs == ["Hé you", "Hé you"]
    for name, (_, words) in faults.items():
        assert f"{name} is left out. {words}" in used.notices


def test_a_tool_given_by_flag_prints_nothing_and_is_there_on_resuming_elsewhere(cart, tmp_path):
    write(tmp_path, {"hello.py": HELLO})

    def smolforge(folder, *arguments):
        command = [sys.executable, "-m", "smolforge", *arguments, "--json"]
        return json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)

    with ModelServer([call("hello", name="A"), call("hello", name="B"), "Done."]) as model:
        options = ["--no-check", "--model", "chat:x", "--base-url", model.url, "--max-turns", "1"]
        run = smolforge(tmp_path, "run", "-C", cart, "greet", "--tool", "hello.py", *options)["run"]
        assert smolforge(cart / "tests", "resume", run, "--max-turns", "5")["stopped"] == "done"
    assert [request["messages"][-1]["content"] for request in model.requests[1:]] == ["Hé A", "Hé B"]


def test_a_missing_file_is_a_usage_error(cart):
    with pytest.raises(UsageError, match=r"--tool: there is no file .*absent\.py"):
        use(cart, tool="absent.py")


def test_minimal_is_one_tool_and_no_system_prompt_and_is_still_judged(cart, home):
    write(home / "tools", {"hello.py": HELLO})
    used = use(
        cart, call("sh", command="sed -i 's/+= price/+= price * quantity/' cart.py"), minimal=True, no_check=None
    )
    assert (used.result.verdict, FIXED in used.result.diff) == ("passed", True)
    for request in used.requests:
        assert [tool["function"]["name"] for tool in request["tools"]] == ["sh"]
        assert "system" not in [message["role"] for message in request["messages"]]


def test_minimal_in_text_says_only_how_to_run_a_command(cart):
    used = use(cart, "```sh\necho hi\n```", "All tests pass.", minimal=True, tool_calls="text", no_check=None)
    assert (used.outputs, used.result.verdict) == (["hi"], "failed")
    (message,) = used.requests[0]["messages"]
    assert (message["role"], "tools" in used.requests[0]) == ("user", False)
    assert "```sh" in message["content"] and "```json" not in message["content"]
