"""Help, and tab completion asked for as the shells ask."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from model_server import ModelServer

import smolforge

ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def shell(name, script, folder):
    done = subprocess.run([name, "-c", script], cwd=folder, env=os.environ | ENV, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def bash_tab(line, folder):
    words = line.split(" ")
    quoted = " ".join(f"'{word}'" for word in words)
    script = f"""eval "$(smolforge shell-completion bash)"; COMP_WORDS=({quoted}); COMP_CWORD={len(words) - 1}
    compopt() {{ echo "$2"; }}; _smolforge_completion smolforge; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return [word for word in shell("bash", script, folder) if word]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("smolforge res", ["resume"]),
        ("smolforge run --max-tu", ["--max-turns"]),
        ("smolforge run --strategy ", ["free", "guided", "plain"]),
        ("smolforge doctor --sandbox l", ["landlock"]),
        ("smolforge run --model lo", ["local"]),
        ("smolforge run -C ", ["dirnames"]),
        ("smolforge run --max-turns ", []),
        ("smolforge show ", ["last"]),
    ],
)
def test_bash_completes(line, offered, tmp_path):
    assert bash_tab(line, tmp_path) == offered


def test_runs_are_offered_with_their_requests_as_plain_text(cart, tmp_path):
    with ModelServer(["Done."]) as server:
        result = smolforge.run("say\n\x1b[2Jhi", dir=cart, model="chat:x", base_url=server.url, no_check=True)
    assert bash_tab("smolforge apply ", cart) == ["last", result.run]
    ask = f"COMP_WORDS='smolforge apply {result.run[:3]}' COMP_CWORD=2 _SMOLFORGE_COMPLETE=zsh_complete smolforge"
    kind, run, about = shell("bash", ask, cart)
    assert (kind, run) == ("plain", result.run)
    assert about.startswith("say ") and about.isprintable()


def test_a_damaged_store_offers_nothing_and_says_nothing(tmp_path):
    Path(os.environ["SMOLFORGE_HOME"], "events.db").write_text("not a database" * 100)
    assert bash_tab("smolforge apply ", tmp_path) == []


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish_completes(tmp_path):
    (line,) = shell("fish", "smolforge shell-completion fish | source; complete -C 'smolforge und'", tmp_path)
    assert line.split("\t")[0] == "undo"


def test_every_command_and_option_has_help():
    from smolforge.cli.app import smolforge as root

    def unexplained(command, path):
        if not command.help:
            yield path
        yield from (f"{path} {p.opts[0]}" for p in command.params if isinstance(p, click.Option) and not p.help)
        if isinstance(command, click.Group):
            context = click.Context(command)
            for name in command.list_commands(context):
                yield from unexplained(command.get_command(context, name), f"{path} {name}")

    assert list(unexplained(root, "smolforge")) == []


def test_help_is_sorted_by_topic_and_cuts_nothing_short(tmp_path):
    commands = "\n".join(shell("bash", "smolforge --help", tmp_path))
    assert "Work:\n  run " in commands and "...\n" not in commands.partition("\n")[2]
    assert "Limits:\n  --max-turns N " in "\n".join(shell("bash", "smolforge run --help", tmp_path))
