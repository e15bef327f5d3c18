"""A project with a cursor in it, written as ▮."""

from contextlib import ExitStack, closing
from pathlib import Path
from textwrap import dedent

import pytest
from projects import write

from smolforge.completion import Completer

SHOP = {
    "shop/__init__.py": "",
    "shop/tax.py": '''\
        def with_tax(amount, rate=0.2):
            """The gross price."""
            return amount * (1 + rate)
        ''',
}


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "project", SHOP)


@pytest.fixture
def place():
    def parted(text, path="shop/cart.py"):
        before, after = dedent(text).split("▮")
        return Path(path), before + after, len(before)

    return parted


@pytest.fixture
def opened(shop):
    """Opens a completer on the shop. Only a request for a suggestion needs the server to be there."""
    with ExitStack() as stack:

        def completer(server=None, **options):
            model = {"model": "chat:scripted", "base_url": server.url if server else "http://127.0.0.1:9/v1"}
            return stack.enter_context(closing(Completer(shop, model | options, print)))

        yield completer
