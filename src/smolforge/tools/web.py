"""To be filled."""

from smolforge.tools.bench import Bench, Offer


def offers(bench: Bench) -> list[Offer]:
    return []
