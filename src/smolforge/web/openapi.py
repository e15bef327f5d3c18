"""The OpenAPI document, made from the route table."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from smolforge.events import Event
from smolforge.version import __version__
from smolforge.web import reading
from smolforge.web.routing import Route
from smolforge.web.schemas import Problem
from smolforge.web.webhooks import Announcement
from smolforge.worker import Live

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_BYTES = {"type": "string", "format": "binary"}
_HEADERS = {
    "key": ("Idempotency-Key", reading.KEY_PATTERN, "A repeat with the same key gets the first answer."),
    "resumed": ("Last-Event-ID", reading.ID_PATTERN, "The stream goes on after this event."),
}
_UPLOAD = {"type": "object", "properties": {"file": _BYTES, "relative_path": {"type": "string"}}, "required": ["file"]}


def document(routes: Sequence[Route]) -> Json:
    kinds = [kind for route in routes for kind in (route.hints.get("body"), _gives(route)) if isinstance(kind, type)]
    kinds = [*dict.fromkeys([*kinds, Problem, Announcement, Live])]
    references, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas = dict(zip(kinds, references, strict=True))
    # Later releases add kinds of events, so an event is described as open.
    components["Event"] = {
        "type": "object",
        "description": "A record of `smolforge.events`, named by `type`. Ignore kinds that you do not know.",
        "properties": {"type": {"type": "string", "examples": [kind.__name__ for kind in Event.__subclasses__()]}},
        "required": ["type"],
    }
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path.replace(":path}", "}"), {})[route.method.lower()] = _operation(route, schemas)
    delivery = {"requestBody": _content("application/json", schemas[Announcement])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "smolforge", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "webhooks": {"state": {"post": delivery | {"responses": {"2XX": {"description": "Received."}}}}},
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _gives(route: Route) -> object:
    return route.gives or route.hints["return"]


def _operation(route: Route, schemas: dict[type, Json]) -> Json:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    gives = _gives(route)
    if isinstance(gives, type):
        answer = _content("application/json", schemas[gives])
    else:
        answer = _content(str(gives), {"type": "object"} if gives == "application/json" else _BYTES)
    operation: Json = {
        "operationId": route.handler.__name__,
        "tags": [route.tag],
        "summary": summary,
        "parameters": _parameters(route),
        "responses": {
            str(route.status): {"description": "Done.", **answer},
            "default": {"description": "Refused.", **_content("application/json", schemas[Problem])},
        },
    }
    if description:
        operation["description"] = description
    if route.path == "/api/session":
        operation["security"] = []
    if body := route.hints.get("body"):
        is_needed = any(field.required for field in msgspec.structs.fields(body))
        operation["requestBody"] = {"required": is_needed, **_content("application/json", schemas[body])}
    if "upload" in route.hints:
        operation["requestBody"] = {"required": True, **_content("multipart/form-data", _UPLOAD)}
    return operation


def _parameters(route: Route) -> list[Json]:
    found: list[Json] = [{"name": n, "in": "path", "required": True, "schema": {"type": "string"}} for n in route.names]
    for hint, (name, pattern, text) in _HEADERS.items():
        if hint in route.hints:
            schema = {"type": "string", "pattern": pattern}
            found.append({"name": name, "in": "header", "description": text, "schema": schema})
    if query := route.hints.get("query"):
        fields = msgspec.json.schema_components([query])[1][query.__name__]
        for name, schema in fields["properties"].items():
            schema = schema["anyOf"][0] if "anyOf" in schema else schema  # a query has no null
            found.append({"name": name, "in": "query", "required": name in fields["required"], "schema": schema})
    return found


def _content(media: str, schema: Json) -> Json:
    return {"content": {media: {"schema": schema}}}
