"""Settings from flags, SMOLFORGE_* variables, the project's smolforge.toml and the user's config, in that order."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from smolforge.events import Notice, Settings, Stack
from smolforge.extensions import Extensions
from smolforge.seams import Emit, UsageError
from smolforge.text import decode

PROJECT_FILE = "smolforge.toml"
MAX_CONFIG_BYTES = 2**20

_FIELDS = Settings.__struct_fields__
_DEFAULTS = Settings()
# What any project may set: it only ever acts inside the sandbox. Limits may be lowered, too.
_OPEN = {"check", "no_check", "stack", "stacks", "strategy", "tests_first", "allow_test_changes", "ignore_failing"}


def home() -> Path:
    """Where all state lives."""
    if given := os.environ.get("SMOLFORGE_HOME"):
        return Path(given).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("smolforge")


def user_file() -> Path:
    if os.environ.get("SMOLFORGE_HOME"):
        return home() / "config.toml"
    from platformdirs import user_config_path

    return user_config_path("smolforge") / "config.toml"


def read(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def load(root: Path, project: bytes | None, options: Mapping[str, object], emit: Emit) -> Settings:
    """The settings for the project at `root`, whose own file holds `project`."""
    user = _parse(read(user_file()), str(user_file()))
    trusted = user.pop("trusted", [])
    if not (isinstance(trusted, list) and all(isinstance(folder, str) for folder in trusted)):
        raise UsageError(f'{user_file()}: `trusted` must be a list of folders, such as ["~/code/app"].')
    settings = override(_DEFAULTS, user, str(user_file()))
    own = _parse(project, str(root / PROJECT_FILE))
    wanted = override(settings, own, str(root / PROJECT_FILE))
    is_trusted = any(root == Path(folder).expanduser().resolve() for folder in trusted)
    if own.pop("hide", None) is not None:  # it could as well uncover what the user hid
        emit(Notice(f"{PROJECT_FILE} sets hide, which is ignored. Set it in {user_file()}."))
    refused = [name for name in own if not (is_trusted or name in _OPEN or _is_no_looser(name, wanted, settings))]
    if refused:
        how = f"add {json.dumps(str(root))} to `trusted` in {user_file()}"
        emit(Notice(f"{PROJECT_FILE} sets {', '.join(refused)}, which is ignored. To allow that, {how}."))
    settings = override(settings, {name: own[name] for name in own if name not in refused}, str(root / PROJECT_FILE))
    for name in _FIELDS:
        variable = f"SMOLFORGE_{name.upper()}"
        if name not in ("stacks", "hide") and (text := os.environ.get(variable)):
            value = (
                text.split(",") if name in ("allow_host", "allow_test_changes", "include", "read", "write") else text
            )
            settings = override(settings, {name: value}, variable)
    return override(settings, options, "")


def extensions(root: Path, settings: Settings, emit: Emit) -> Extensions:
    return Extensions(tuple(map(Path, settings.tool)))


def override(settings: Settings, values: Mapping[str, object], origin: str) -> Settings:
    """Settings with these values in place. `origin` says where they came from; empty for options."""
    values = {name: value for name, value in values.items() if value is not None and value != ()}
    changes: dict[str, Any] = {}
    for name, value in values.items():
        where = f"{origin}: `{name}`" if origin else f"--{name.replace('_', '-')}"
        if name not in _FIELDS:
            from difflib import get_close_matches

            hint = "".join(f" Did you mean `{near}`?" for near in get_close_matches(name, _FIELDS, 1))
            raise UsageError(f"{where} is not a setting.{hint}")
        if isinstance(getattr(_DEFAULTS, name), tuple) and isinstance(value, str):
            value = [value]
        try:
            changes[name] = getattr(msgspec.convert({name: value}, Settings, strict=False), name)
            msgspec.json.encode(changes[name])
        except (msgspec.ValidationError, UnicodeError) as error:
            raise UsageError(f"{where} is not valid. {_explain(name, error)}") from None
    if any(not command.strip() or "\0" in command for command in changes.get("check", ())):
        raise UsageError(f"{origin or '--check'}: a check must be a command. To run none, use --no-check.")
    if changes.get("check") and changes.get("no_check"):
        raise UsageError(f"{origin or 'The options'} both name a check and turn checks off. Choose one.")
    # What goes with a value gives way when a stronger source replaces that value.
    if changes.get("check"):
        changes["no_check"] = False
    for name in tied_to_model(settings.model, changes.get("model")):
        changes.setdefault(name, None)
    changes["stacks"] = (*changes.get("stacks", ()), *settings.stacks)
    return msgspec.structs.replace(settings, **changes)


def tied_to_model(old: object, new: object) -> tuple[str, ...]:
    """The settings that lapse when one model replaces another. A key must not stray from its proxy to the vendor."""
    if not (old and new) or old == new:
        return ()
    keeps_endpoint = str(new).partition(":")[0] in (str(old).partition(":")[0], "chat", "responses")
    return ("context_window",) if keeps_endpoint else ("context_window", "base_url")


def _is_no_looser(name: str, wanted: Settings, current: Settings) -> bool:
    new, old = getattr(wanted, name), getattr(current, name)
    if name == "attempts":
        old = old or 1
    return bool(new == old or (isinstance(old, int | float) and new < old))


def _explain(name: str, error: Exception) -> str:
    field = next(field for field in msgspec.structs.fields(Settings) if field.name == name)
    choices = re.findall(r"'(\w+)'", str(field.type))
    return f"Use one of {', '.join(choices)}." if choices else f"{str(error).removesuffix(f' - at `$.{name}`')}."


def _parse(data: bytes | None, origin: str) -> dict[str, Any]:
    if data is None:
        return {}
    if len(data) > MAX_CONFIG_BYTES:
        raise UsageError(f"{origin} is over {MAX_CONFIG_BYTES >> 20} MB, far more than any settings need.")
    import tomllib

    try:
        table = _with_underscores(tomllib.loads(decode(data)), origin)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{origin} is not valid TOML: {error}.") from None
    stacks = table.get("stacks", {})
    if not (isinstance(stacks, dict) and all(isinstance(fields, dict) for fields in stacks.values())):
        raise UsageError(f"{origin}: a stack is a table, such as [stacks.ruby].")
    for name, fields in stacks.items():
        if unknown := sorted(fields.keys() - set(Stack.__struct_fields__)):
            known = ", ".join(Stack.__struct_fields__[1:])
            raise UsageError(f"{origin}: [stacks.{name}] has no field `{unknown[0]}`. Its fields are {known}.")
    if stacks:
        table["stacks"] = [{**fields, "name": name} for name, fields in stacks.items()]
    else:
        table.pop("stacks", None)
    return table


def _with_underscores(table: dict[str, Any], origin: str) -> dict[str, Any]:
    """Keys may be spelled as the flags are."""
    renamed = {name.replace("-", "_"): value for name, value in table.items()}
    if len(renamed) < len(table):
        raise UsageError(f"{origin} sets one value twice, with - and with _. Remove one.")
    return renamed
