"""To be filled."""

from smolforge.seams import Tool
from smolforge.tools.bench import Bench


def guarded(tool: Tool, bench: Bench) -> Tool:
    return tool
