"""What a plain run does before its first request. `make bench` has the times."""

import subprocess
import sys

from model_server import ModelServer, call

# Prints the modules that are loaded whenever a connection is made.
WATCHED = """
import sys
sys.addaudithook(lambda event, _: event == "http.client.connect" and print(*sys.modules, flush=True))
from smolforge.cli import main
main()
"""
HEAVY = {
    *("ast_grep_py", "genai_prices", "httpx2", "packaging", "prompt_toolkit", "rich", "tomlkit", "yaml"),
    *(f"smolforge.{name}" for name in ("attempts", "planner", "plans", "sampling", "verifier", "cli.chat")),
    *(f"smolforge.{name}" for name in ("environments.manager", "outline.cards", "stacks.checks", "strategies.guided")),
}


def run(project, *steps):
    with ModelServer([*steps, "Done."]) as model:
        options = ["-C", project, "--no-check", "--model", "chat:m", "--base-url", model.url]
        done = subprocess.run(
            [sys.executable, "-c", WATCHED, "run", "fix it", *options], capture_output=True, text=True
        )
    assert done.returncode == 3, done.stderr
    return done.stdout, model


def test_the_first_request_is_small_and_waits_for_no_heavy_module(cart):
    printed, model = run(cart)
    loaded = set(printed.partition("\n")[0].split())
    assert "smolforge.loop" in loaded
    assert not loaded & HEAVY
    assert {"sh", "read", "edit"} <= {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert int(model.headers[0]["content-length"]) <= 4500


def test_the_first_command_has_the_projects_environment(cart):
    _, model = run(cart, call("sh", command="cd / && python -c 'import cart, pytest; print(6 * 7)'"))
    assert model.requests[1]["messages"][-1]["content"] == "42"
