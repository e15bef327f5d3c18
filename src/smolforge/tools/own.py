"""To be filled."""

from smolforge.tools.bench import Bench, Offer


def offers(bench: Bench, taken: set[str]) -> list[Offer]:
    return []
