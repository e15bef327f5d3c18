"""What this installation can offer to someone who is about to start a run."""

from importlib.util import find_spec
from typing import get_args, get_type_hints

from smolforge.events import Record, Settings
from smolforge.models import check_model, install_command
from smolforge.models.kinds import KINDS
from smolforge.sandboxes import require
from smolforge.seams import SmolforgeError, UsageError

_MODULES = {
    "web": ("dbos", "pygments", "python_multipart", "starlette", "uvicorn"),
    "lsp": ("pygls",),
    "acp": ("acp",),
}


class SandboxChoice(Record, frozen=True):
    name: str
    available: bool
    reason: str = ""  # why not


def sandboxes() -> list[SandboxChoice]:
    """None is launched, since a hosted one costs money. One that is available may still fail to start."""
    found = []
    for name in get_args(get_type_hints(Settings)["sandbox"]):
        try:
            require(name)
            found.append(SandboxChoice(name, True))
        except SmolforgeError as error:
            found.append(SandboxChoice(name, False, str(error)))
    return found


def models() -> list[str]:
    """Each vendor's default if its key is set, and the built-in model if it is installed."""
    names = [*(f"{name}:{kind.default}" for name, kind in KINDS.items() if kind.default), "local"]
    return [name for name in names if _is_usable(name)]


def need_extra(extra: str, command: str) -> None:
    """Raises UsageError unless the extra is installed."""
    if not all(map(find_spec, _MODULES[extra])):
        raise UsageError(f"smolforge {command} needs the '{extra}' extra. Install it with\n  {install_command(extra)}")


def _is_usable(model: str) -> bool:
    try:
        check_model(model, None)
    except UsageError:
        return False
    return True
