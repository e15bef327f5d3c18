"""A short seeded run of every fuzz target. `make fuzz` runs them for longer, guided by coverage."""

import random

import pytest
from fuzz.draws import Draw
from fuzz.targets import TARGETS

CASES = {"patches": 10, "framing": 50, "any_http": 50, "pieces": 80}  # these take longer


@pytest.mark.parametrize("name", TARGETS)
def test_target(name):
    chance = random.Random(name)
    for _ in range(CASES.get(name, 200)):
        TARGETS[name](Draw(chance.randbytes(512)))
