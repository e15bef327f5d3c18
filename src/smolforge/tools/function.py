"""Makes a tool of a typed function: the signature is the schema, and the docstring is the description."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from smolforge.seams import MalformedCallError, ToolSpec


class FunctionTool:
    """Raises TypeError for a signature that no schema describes. The model is not asked for what is `supplied`."""

    def __init__(self, function: Callable[..., str], **supplied: object) -> None:
        parameters = inspect.signature(function).parameters
        self._function = function
        self._supplied = {name: value for name, value in supplied.items() if name in parameters}
        fields = [_field(function, parameter) for name, parameter in parameters.items() if name not in supplied]
        self._arguments = msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True, kw_only=True)
        whole = msgspec.json.schema(self._arguments, schema_hook=_schema)
        schema = whole["$defs"].pop(whole["$ref"].rpartition("/")[2])
        del schema["title"]
        if whole["$defs"]:
            schema["$defs"] = whole["$defs"]
        self._nullable = {n for n in schema["required"] if {"type": "null"} in schema["properties"][n].get("anyOf", ())}
        self.spec = ToolSpec(function.__name__, " ".join((function.__doc__ or "").split()), schema)

    def __call__(self, arguments: str) -> str:
        try:
            given = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
            # Models send null for an argument that they mean to leave out, and numbers as strings.
            given = {name: value for name, value in given.items() if value is not None or name in self._nullable}
            values = msgspec.convert(given, self._arguments, strict=False, dec_hook=lambda kind, value: kind(value))
        except (msgspec.DecodeError, RecursionError) as error:
            expected = ", ".join(self.spec.parameters["properties"])
            message = f"Bad arguments for {self.spec.name}({expected}): {error}. Nothing was done."
            raise MalformedCallError(message) from None
        return self._function(**msgspec.structs.asdict(values), **self._supplied)


def _field(function: Callable[..., str], parameter: inspect.Parameter) -> Any:
    name, kind, default = parameter.name, parameter.annotation, parameter.default
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"`{name}` cannot be given by name. Make it a plain parameter")
    if kind is parameter.empty:
        raise TypeError(f"`{name}` has no type. Give it one, such as `{name}: str`")
    if isinstance(kind, str):  # one by one, since the other annotations may name what only a type checker imports
        kind = eval(kind, inspect.unwrap(function).__globals__)
    if default is parameter.empty:
        return name, kind
    is_plain = default is None or default == () or isinstance(default, str | int | float)
    return name, kind, default if is_plain else msgspec.field(default_factory=lambda: default)


def _schema(kind: type) -> dict[str, Any]:
    if kind is Path:
        return {"type": "string"}
    raise TypeError(f"a model cannot give a {kind.__name__}. Use text, numbers, lists, dicts or dataclasses")
