"""The benchmark's namespaces and scripted model, with smolforge as the agent."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.peers import rounds, trial
from benchmarks.peers.agents import SMOLFORGE


@pytest.fixture
def runner(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*trial.UNSHARE, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("unshare cannot make namespaces here")
    python = Path(sys.prefix)
    env = rounds.environment(python, None) | {"PYTHONDONTWRITEBYTECODE": "1"}
    return rounds.Runner(SMOLFORGE, python / "bin/smolforge", tmp_path, env)


def changed(runner, **changes):
    return replace(runner, agent=replace(runner.agent, **changes))


def test_memory_is_summed_over_the_processes_in_the_sandbox(runner):
    hold = "python -c \"import time; held = b'x' * 100_000_000; time.sleep(3)\""
    outcome = runner.run([f"{hold} | {hold} && ", ""], sampled=True)
    assert 100e6 < outcome.largest < 200e6 < outcome.tree < 350e6
    assert outcome.start > 0 and outcome.turn > 0 and outcome.request > 1000


def test_the_warm_up_tells_whether_commands_are_confined(runner):
    runner.warm_up()
    with pytest.raises(trial.BenchError, match="command 1 did not run"):
        changed(runner, arguments=[*SMOLFORGE.arguments, "--sandbox", "none"]).warm_up()


def test_an_agent_that_stops_early_gives_no_figure(runner):
    with pytest.raises(trial.BenchError, match=r"made 0 of 2 requests\.\n(?s:.*)--nonsense"):
        changed(runner, arguments=["--nonsense"]).run([""])
