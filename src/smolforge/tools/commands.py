"""The tools that run programs."""

from collections.abc import Callable

from msgspec import Struct

from smolforge import stacks
from smolforge.environments import InstallError
from smolforge.events import ChecksChosen, Notice, TimedOut, last, settings_of
from smolforge.seams import Log, ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool
from smolforge.tools.scope import refuse_locked
from smolforge.workshop import Workshop


def offers(bench: Bench) -> list[Offer]:
    tools = CommandTools(bench.workshop, bench.log, bench.time_for)
    return (
        [] if bench.settings.no_shell else [Offer(FunctionTool(each), "prompt") for each in (tools.sh, tools.install)]
    )


class CommandTools(Struct, frozen=True):
    workshop: Workshop
    log: Log
    time_for: Callable[[float], float]

    def sh(self, command: str) -> str:
        """Run a shell command in the project folder. It has no input and no network. Put servers in the background."""
        if "\0" in command:
            raise ToolError("The command holds a NUL character.")
        shell = self.workshop.shell  # first, as it may have to install
        outcome = shell.run(command, self.time_for(settings_of(self.log.events).command_timeout))
        notes = [outcome.output.rstrip("\n")]
        if outcome.limit == "time":
            self.log.emit(TimedOut(command))
        if outcome.limit:
            notes.append(f"[stopped at the limit on {outcome.limit}]")
        elif outcome.exit:
            notes += [f"[exit {outcome.exit}]", self.workshop.environment.warning]
            if self.workshop.layers:
                notes += filter(None, [stacks.missing_system_package(outcome.output, is_host=False)])
            elif missing := stacks.missing_system_package(outcome.output):
                self.log.emit(Notice(missing))
        return "\n".join(note for note in notes if note) or "[no output]"

    def install(self, packages: list[str], dev: bool = False) -> str:
        """Install packages and add them to the manifest; with `dev`, as needed only by tests."""
        workspace = self.workshop.workspace
        files = workspace.files(self.workshop.sendable(workspace.snapshot()))
        chosen = last(self.log.events, ChecksChosen)
        stack = (chosen.stack if chosen else None) or stacks.detect(files)
        try:
            manifests = self.workshop.environments.add(stack, files, packages, dev=dev)
            refuse_locked(workspace, *manifests)
            for path, content in manifests.items():
                self.workshop.shell.write(path, content)
        except (InstallError, OSError) as error:
            raise ToolError(self.workshop.censored(str(error))) from None
        self.workshop.equip(stack, workspace.snapshot())
        recorded = f" and recorded in {', '.join(manifests)}" if manifests else ""
        warning = self.workshop.environment.warning
        return f"Installed{recorded}. Background processes may have been stopped. {warning}".rstrip()
