"""Signing in, and what the server offers."""

from starlette.requests import Request
from starlette.responses import Response

from smolforge import choices
from smolforge.version import __version__
from smolforge.web.refusals import Refusal, as_json
from smolforge.web.routing import Table
from smolforge.web.schemas import OPTIONS, Folders, InFolder, Options, Server, Session, Token
from smolforge.web.site import Site

route = Table("server", "/api")


@route("GET", "/session")
def get_session(site: Site, request: Request) -> Session:
    """Whether this request has the token or the cookie."""
    return Session(site.access.admits(request))


@route("POST", "/session", gives=Session, max_body=4096)
def sign_in(site: Site, request: Request, body: Token) -> Response:
    """Trade the token for a cookie."""
    if not site.access.is_token(body.token):
        raise Refusal(401, "unauthorized", "That is not this server's token. Open the link that serve printed.")
    return site.access.sign(request, as_json(Session(True)), signed_in=True)


@route("DELETE", "/session", gives=Session)
def sign_out(site: Site, request: Request) -> Response:
    """Take the cookie out of this browser."""
    return site.access.sign(request, as_json(Session(False)), signed_in=False)


@route("GET", "/server")
def get_server(site: Site) -> Server:
    """The projects, the defaults, and what a caller may choose."""
    policy = site.policy
    return Server(
        version=__version__,
        projects=tuple(map(str, policy.projects)),
        defaults=Options(**{name: getattr(policy.settings, name) for name in OPTIONS}),
        ceilings=policy.ceilings,
        locked=policy.locked,
        models=tuple(dict.fromkeys(filter(None, [policy.settings.model, *choices.models()]))),
        sandboxes=tuple(policy.sandboxes()),
    )


@route("GET", "/folders")
def list_folders(site: Site, query: InFolder) -> Folders:
    """The folders in a project's folder."""
    folder = site.policy.folder(query.dir)
    return Folders(str(folder), tuple(site.policy.subfolders(folder)))
