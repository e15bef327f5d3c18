"""To be filled."""

from smolforge.seams import Tool
from smolforge.tools.bench import Bench, Offer


def offers(bench: Bench) -> list[Offer]:
    return []


def attached(tool: Tool, bench: Bench) -> Tool:
    return tool
