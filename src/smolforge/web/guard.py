"""What every request passes before it meets a route, and what every response carries."""

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smolforge.web.access import Access
from smolforge.web.refusals import Refusal, forbidden

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; connect-src 'self'; worker-src 'self'; "
    "manifest-src 'self'; img-src 'self' data: blob:; frame-src http://*.localhost:*; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        path = scope["path"]
        is_page = path == "/" or path.startswith("/static/")

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = (b"cache-control", b"no-cache" if path.startswith("/static/") else b"no-store")
                message["headers"] = [*message.get("headers", ()), *_HEADERS, caching]
            await send(message)

        refusal = self._refusal(request, is_public=is_page or path == "/api/session")
        await (refusal.response() if refusal else self._app)(scope, receive, sending)

    def _refusal(self, request: HTTPConnection, *, is_public: bool) -> Refusal | None:
        host = request.headers.get("host", "")
        if not self._access.knows_host(host):
            return forbidden("This server does not answer to that Host. To allow a name, start it with --origin.")
        if not all(self._access.knows_origin(origin, host) for origin in request.headers.getlist("origin")):
            return forbidden("Pages from another Origin may not use this server.")
        if not (is_public or self._access.admits(request)):
            return Refusal(
                401, "unauthorized", "Send `Authorization: Bearer TOKEN`, or open the link that serve printed."
            )
        return None
