"""Measures smolforge beside other agents, writes the tables and the chart into docs/, and fails if a bar is missed."""

import fcntl
import os
import platform
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from platformdirs import user_cache_path

from . import install
from .agents import AGENTS, Agent
from .chart import chart
from .report import bars, between_markers, tables
from .rounds import MEMORY_ROUNDS, Runner, environment, measure
from .trial import BenchError

PAGE, CHART = install.ROOT / "docs/peers.md", install.ROOT / "docs/images/peers.svg"


def _agents(_context: click.Context, _option: click.Parameter, names: str) -> list[Agent]:
    chosen = {name.strip() for name in names.split(",")}
    if unknown := chosen - AGENTS.keys():
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(AGENTS)}.")
    return [agent for name, agent in AGENTS.items() if name in chosen]


@click.command(help=__doc__)
@click.option("--only", "agents", default=",".join(AGENTS), callback=_agents, metavar="NAMES", show_default=True)
@click.option(
    "--rounds", type=click.IntRange(1), default=3, show_default=True, help=f"Memory: {MEMORY_ROUNDS} at most."
)
@click.option("--skip", type=click.Choice(["time", "memory"]), help="Leave out those runs.")
@click.option("--no-write", is_flag=True, help="Only print the tables. Implied by --only and --skip.")
@click.option(
    "--scratch",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=user_cache_path("smolforge-peers"),
    show_default=True,
    help="Where the agents are installed and kept.",
)
def main(agents: list[Agent], rounds: int, skip: str | None, no_write: bool, scratch: Path) -> None:
    try:
        if missing := [name for name in ("bwrap", "git", "unshare") if not shutil.which(name)]:
            raise BenchError(f"Install {' and '.join(missing)}, and try again.")
        if scratch.is_relative_to(install.ROOT):
            raise BenchError("The agents would read this repository's instructions. Choose a --scratch outside it.")
        scratch.mkdir(parents=True, exist_ok=True)
        with open(scratch / "lock", "w") as lock, TemporaryDirectory(dir=scratch, prefix="run-") as work:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another run would reinstall smolforge under this one
            held = _compare(agents, rounds, skip, scratch, Path(work), write=not no_write)
    except (BenchError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    sys.exit(0 if held else 1)


def _compare(agents: list[Agent], rounds: int, skip: str | None, scratch: Path, work: Path, *, write: bool) -> bool:
    node = install.node(scratch) if any(agent.source == "npm" for agent in agents) else None
    env = environment(install.project_environment(scratch), node)
    folders = {agent.name: install.install(agent, scratch) for agent in agents}
    runners = [Runner(agent, install.program(agent, folders[agent.name]), work / agent.name, env) for agent in agents]
    samples = measure(runners, rounds, time=skip != "time", memory=skip != "memory")
    samples["install"] = {name: [install.size(folder)] for name, folder in folders.items()}
    samples["uncompiled"] = {name: [install.size(folder, bytecode=False)] for name, folder in folders.items()}
    text = f"{tables(samples)}\n\n{_conditions(rounds, skip, node)}"
    click.echo(text)
    if write and not skip and len(agents) == len(AGENTS):
        PAGE.write_text(between_markers(PAGE.read_text(), text))
        CHART.write_text(chart(samples))
    return all(bar.held for bar in bars(samples))


def _conditions(rounds: int, skip: str | None, node: Path | None) -> str:
    taken = {"time": rounds, "memory": min(rounds, MEMORY_ROUNDS)}
    counts = ", ".join(f"{count} for {kind}" for kind, count in taken.items() if kind != skip)
    runtimes = f"Python {platform.python_version()}"
    if node:
        runtimes += f" and Node {install.call(node / 'node', '--version').lstrip('v')}"
    return (
        f"Measured in {time.strftime('%B %Y')} on {len(os.sched_getaffinity(0))} {platform.machine()} cores, with "
        f"{runtimes}, at a load average of {os.getloadavg()[1]:.1f}.\n"
        f"Figures are medians, with ranges in brackets. Rounds: {counts}."
    )


if __name__ == "__main__":
    main()
