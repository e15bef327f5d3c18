"""The tool by which the model asks which files and definitions bear on something."""

from smolforge.outline import sketch
from smolforge.seams import ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MIN_TOKENS, MAX_TOKENS = 100, 8000


def offers(bench: Bench) -> list[Offer]:
    def outline(query: str, tokens: int = 1000) -> str:
        """List the files and definitions most relevant to some words, names, paths or a stack trace."""
        if not MIN_TOKENS <= tokens <= MAX_TOKENS:
            raise ToolError(f"`tokens` must be from {MIN_TOKENS} to {MAX_TOKENS}.")
        files = bench.workshop.visible(bench.workshop.workspace.snapshot())
        return sketch(files, query, "", tokens, bench.services.home).text or "There is no source code to outline."

    return [Offer(FunctionTool(outline))]
