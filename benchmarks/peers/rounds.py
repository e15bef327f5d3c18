"""Runs the agents in turn, round after round, and gathers their figures."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import TypeAlias

from . import trial
from .agents import CODEX, PI, SMOLFORGE, Agent
from .install import ROOT, call

TIMED_TURNS, ORDINARY_TURNS, MEMORY_ROUNDS = 100, 20, 2
FLOOD = f"yes {'x' * 79} | head -c 200000000 && "
Samples: TypeAlias = dict[str, dict[str, list[float]]]  # by measure, then by agent


@dataclass(frozen=True)
class Runner:
    """An installed agent, and a folder of its own for its home and its copies of the project."""

    agent: Agent
    program: Path
    folder: Path
    env: dict[str, str]

    def run(self, commands: list[str], *, sampled: bool = False) -> trial.Outcome:
        agent, home, temporary = self.agent, self.folder / "home", self.folder / "tmp"
        if not home.exists():  # both are kept between runs, as agents have their caches there
            home.mkdir(parents=True)
            temporary.mkdir()
            for name, text in agent.files.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(text)
        env = self.env | {"HOME": str(home), "TMPDIR": str(temporary)}
        return trial.run(
            trial.Trial(
                command=[str(self.program), *agent.arguments],
                env=env | agent.env,
                project=str(self._new_project(env)),
                log=str(self.folder / "output"),
                exit_code=agent.exit_code,
                shell=agent.shell,
                commands=commands if agent.shell else [],
                sampled=sampled,
            )
        )

    def warm_up(self) -> None:
        """Fill the caches, and make sure that an agent with a sandbox is using it."""
        # The agent's parent is process 1 here, and a sandbox has a process 1 of its own.
        confined = f"! grep -qs {trial.__name__.replace('.', '[.]')} /proc/1/cmdline && "
        self.run([confined if self.agent.sandboxed else ""])

    def _new_project(self, env: dict[str, str]) -> Path:
        project = Path(mkdtemp(dir=self.folder), "cart")
        shutil.copytree(ROOT / "examples/cart", project, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        git = ["git", "-C", str(project), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for step in (["init"], ["add", "."], ["commit", "--message", "Start"]):
            call(*git, *step, env=env)
        return project


def environment(python: Path, node: Path | None) -> dict[str, str]:
    """All that an agent inherits: no key, no proxy and none of the user's settings."""
    system = [Path(found).parent for name in ("git", "bwrap") if (found := shutil.which(name))]
    path = dict.fromkeys(map(str, filter(None, [python / "bin", node, *system, "/usr/bin", "/bin"])))
    return {"PATH": os.pathsep.join(path), "VIRTUAL_ENV": str(python), "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}


def with_check(runner: Runner) -> Runner:
    """smolforge as it runs by default. The script fixes nothing, so the verdict is `failed`."""
    arguments = [argument for argument in runner.agent.arguments if argument != "--no-check"]
    return replace(runner, agent=replace(runner.agent, arguments=arguments, exit_code=1))


def rotations(runners: Sequence[Runner], rounds: int, purpose: str) -> Iterator[Runner]:
    for number in range(rounds):
        print(f"{purpose}: round {number + 1} of {rounds}", file=sys.stderr)
        shift = number % len(runners)
        yield from (*runners[shift:], *runners[:shift])


def measure(runners: Sequence[Runner], rounds: int, *, time: bool = True, memory: bool = True) -> Samples:
    samples: Samples = defaultdict(lambda: defaultdict(list))

    def note(runner: Runner, **figures: float | None) -> None:
        for name, figure in figures.items():
            if figure is not None:
                samples[name][runner.agent.name].append(figure)

    for runner in rotations(runners, 1, "Warming up"):
        runner.warm_up()
    for runner in rotations(runners, rounds if time else 0, "Time"):
        timed = runner.run([""] * TIMED_TURNS)
        note(runner, start=timed.start, turn=timed.turn, request=timed.request)
        if runner.agent.name == SMOLFORGE.name:
            note(runner, checked=with_check(runner).run([]).start)
    # Starts are cheap and vary most, so those on which a bar rests are taken three times as often.
    rivals = [runner for runner in runners if runner.agent in (SMOLFORGE, CODEX, PI)]
    for runner in rotations(rivals, 2 * rounds if time and rivals else 0, "Start"):
        note(runner, start=runner.run([]).start)
    for runner in rotations(runners, min(rounds, MEMORY_ROUNDS) if memory else 0, "Memory"):
        ordinary = runner.run([""] * ORDINARY_TURNS, sampled=True)
        note(runner, memory=ordinary.tree, largest=ordinary.largest)
        if runner.agent.shell:
            flooded = runner.run([FLOOD], sampled=True)
            note(runner, flood=flooded.tree, flood_largest=flooded.largest)
    return samples
