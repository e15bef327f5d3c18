"""The command line."""

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    gc.set_threshold(100_000)  # before the imports, which make many objects and no garbage
    from smolforge.cli import app, faults

    status = faults.guarded(app.run)
    gc.freeze()  # or the interpreter would look through them all as it ends
    sys.exit(status)
