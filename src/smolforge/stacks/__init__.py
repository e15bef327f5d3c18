"""Languages and their tools: how to detect, scaffold and test a project, and how to read the results."""

from importlib import import_module
from typing import TYPE_CHECKING

from smolforge.stacks.builtin import BUILT_IN
from smolforge.stacks.detection import detect

__all__ = [
    "BUILT_IN",
    "detect",
    "for_request",
    "layout",
    "missing_system_package",
    "package_name",
    "run_check",
    "scaffold",
]

if TYPE_CHECKING:
    from smolforge.stacks.checks import run_check
    from smolforge.stacks.request import for_request
    from smolforge.stacks.scaffolds import layout, package_name, scaffold
    from smolforge.stacks.system import missing_system_package
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, since a run may need none of them."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = {"run_check": "checks", "for_request": "request", "missing_system_package": "system"}
        return getattr(import_module(f"{__name__}.{modules.get(name, 'scaffolds')}"), name)
