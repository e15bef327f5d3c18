"""A small coding agent whose "done" can be trusted.

The names below and the records in `smolforge.events` are the public API. Every other module is private.
"""

from typing import TYPE_CHECKING

from smolforge.version import __version__ as __version__

__all__ = [
    "Citation",
    "Completion",
    "ConflictError",
    "Explanation",
    "Result",
    "RunSummary",
    "SandboxError",
    "SmolforgeError",
    "UsageError",
    "complete",
    "explain",
    "list_runs",
    "load",
    "run",
    "verify",
]

if TYPE_CHECKING:
    from smolforge.api import Result, list_runs, load, run, verify
    from smolforge.completion import Completion, complete
    from smolforge.explaining import Citation, Explanation, explain
    from smolforge.runs import RunSummary
    from smolforge.seams import ConflictError, SandboxError, SmolforgeError, UsageError
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, so that `smolforge --help` does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module 'smolforge' has no attribute {name!r}")
        from importlib import import_module

        homes = {"explaining": ("Citation", "Explanation", "explain"), "completion": ("Completion", "complete")}
        module = next((module for module, names in homes.items() if name in names), "api")
        return getattr(import_module(f"smolforge.{'seams' if name.endswith('Error') else module}"), name)
