"""The tool that changes the image, on backends that have one."""

from msgspec import Struct

from smolforge.environments import InstallError
from smolforge.events import ChecksChosen, last
from smolforge.seams import ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool


def offers(bench: Bench) -> list[Offer]:
    is_offered = bench.workshop.layers and not bench.settings.no_shell
    return [Offer(FunctionTool(_Setup(bench).setup))] if is_offered else []


class _Setup(Struct, frozen=True):
    bench: Bench

    def setup(self, packages: tuple[str, ...] = (), command: str = "") -> str:
        """Add system packages to the sandbox's image, or run a command in it as root, without the project's files.
        Only the system's package mirrors are in reach. Prefer packages: a pass that needs a command stays unverified
        until the user accepts that command. For the project's own dependencies, use `install`."""
        workshop, chosen = self.bench.workshop, last(self.bench.log.events, ChecksChosen)
        assert workshop.layers
        stack = chosen.stack if chosen else None
        try:
            workshop.layers.add(stack, packages, command)
        except InstallError as error:
            raise ToolError(str(error)) from None
        workshop.equip(stack, workshop.workspace.snapshot())
        return "Done, for every later command and check. Background processes may have been stopped."
