"""The routes and the page, put together as one application."""

import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from smolforge.web import openapi
from smolforge.web.guard import Guard
from smolforge.web.refusals import Refusal, as_json
from smolforge.web.routes import ROUTES
from smolforge.web.routing import MAX_SLOW, Route
from smolforge.web.site import Site

STATIC = Path(__file__).with_name("static")

Endpoint = Callable[[Request], Awaitable[Response]]


def get_openapi() -> Response:
    """This document."""
    return as_json(openapi.document(TABLE))


TABLE = (Route("GET", "/api/openapi.json", get_openapi, "server", gives="application/json"), *ROUTES)


def application(site: Site) -> ASGIApp:
    async def page(request: Request) -> Response:
        if (token := request.query_params.get("token")) is None:
            return FileResponse(STATIC / "index.html")
        onward = RedirectResponse("/", 303)  # which takes the token out of the address bar
        return site.access.sign(request, onward, signed_in=True) if site.access.is_token(token) else onward

    mimetypes.add_type("text/javascript", ".js")  # some systems say otherwise, and browsers then refuse a module
    slow, endpoints = anyio.CapacityLimiter(MAX_SLOW), dict[str, dict[str, Endpoint]]()
    for route in TABLE:
        endpoints.setdefault(route.path, {})[route.method] = route.endpoint(site, slow)
    routes: list[routing.BaseRoute] = [_by_method(path, methods) for path, methods in endpoints.items()]
    routes += [routing.Route("/", page), routing.Mount("/static", StaticFiles(directory=STATIC))]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _unrouted, Exception: _failed})
    app.router.redirect_slashes = False
    return Guard(app, site.access)


def _by_method(path: str, methods: dict[str, Endpoint]) -> routing.Route:
    async def endpoint(request: Request) -> Response:
        return await methods["GET" if request.method == "HEAD" else request.method](request)

    return routing.Route(path, endpoint, methods=[*methods])


async def _unrouted(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"{error.detail}. GET /api/openapi.json lists the routes."
    response = Refusal(error.status_code, "not_found" if error.status_code == 404 else "invalid", message).response()
    response.headers.update(error.headers or {})
    return response


async def _failed(request: Request, error: Exception) -> Response:
    return Refusal(500, "internal", "This is a bug in smolforge. The server's output has the details.").response()
