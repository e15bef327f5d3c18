from collections.abc import Callable
from shlex import quote


def todos(sh: Callable[[str], str], folder: str = ".") -> str:
    """List the TODO comments in a folder of the project."""
    return sh(f"grep -rnI --exclude-dir='.?*' TODO -- {quote(folder)} || echo none")
