"""The tools that the model can call. A tool is a typed function with a docstring."""

from msgspec import Struct

from smolforge.events import Equipped, mode_of
from smolforge.seams import SandboxError, Tool, ToolError, ToolSpec
from smolforge.tools import (
    asking,
    checkpoints,
    commands,
    files,
    guidance,
    memory,
    outline,
    own,
    plans,
    programs,
    scope,
    setup,
    statements,
    web,
    writer,
)
from smolforge.tools.bench import Bench, Offer
from smolforge.workshop import Workshop

__all__ = ["Bench", "toolbox"]

_BASIC = (commands.offers, files.offers, statements.offers)
_FURTHER = (
    asking.offers,
    plans.offers,
    memory.offers,
    checkpoints.offers,
    outline.offers,
    guidance.offers,
    programs.offers,
    setup.offers,
    web.offers,
    writer.offers,
)


def toolbox(bench: Bench) -> tuple[dict[str, Tool], Equipped]:
    """Every tool by name, and which of them a working conversation is offered."""
    settings = bench.settings
    is_full = settings.strategy == "free" and not settings.minimal
    offers: list[Offer] = [offer for source in (*_BASIC, *_FURTHER * is_full) for offer in source(bench)]
    if is_full and mode_of(bench.log.events) != "question":
        offers += own.offers(bench, {"more", *(offer.tool.spec.name for offer in offers)})
    tools: dict[str, Tool] = {
        offer.tool.spec.name: _Reviving(scope.guarded(guidance.attached(offer.tool, bench), bench), bench.workshop)
        for offer in offers
    }
    prompt, shelf = (tuple(o.tool.spec.name for o in offers if o.place == place) for place in ("prompt", "shelf"))
    return tools, Equipped(("sh",)) if settings.minimal else Equipped(prompt, shelf)


class _Reviving(Struct, frozen=True):
    """A sandbox that dies costs one call, not the run."""

    tool: Tool
    workshop: Workshop

    @property
    def spec(self) -> ToolSpec:
        return self.tool.spec

    def __call__(self, arguments: str) -> str:
        try:
            return self.tool(arguments)
        except SandboxError as error:
            self.workshop.reopen()
            raise ToolError(f"{error} The sandbox was started again, without its background processes.") from None
