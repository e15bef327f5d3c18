"""Starts the server, and stops it."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import uvicorn

from smolforge import config, runs, session
from smolforge.events import Notice
from smolforge.previews import Previews
from smolforge.seams import Emit, UsageError
from smolforge.web.access import Access, is_loopback, stored_token
from smolforge.web.app import application
from smolforge.web.ledger import Ledger
from smolforge.web.policy import Policy
from smolforge.web.site import Site
from smolforge.web.streams import Hub
from smolforge.web.webhooks import Webhooks
from smolforge.worker import BUSY, Dispatcher, Status, UnknownRunError


@dataclass(frozen=True)
class Setup:
    projects: Sequence[str]
    options: Mapping[str, object]
    host: str
    port: int
    origins: Sequence[str] = ()
    webhooks: Sequence[str] = ()
    database_url: str | None = None
    jobs: int | None = None
    apply: bool = False
    plan_first: bool = False


def serve(setup: Setup, show: Emit, on_ready: Callable[[str], None]) -> None:
    """Serves until it is interrupted. `on_ready` gets the link to open."""
    policy = Policy(setup.projects, setup.options)
    for project in policy.projects:
        if os.path.lexists(project) and not os.path.isdir(project):
            raise UsageError(f"{project} is a file, not a folder. Name the project with -C.")
        settings = config.for_project(project, policy.defaults, show)
        if (settings.model or settings.base_url) and not setup.database_url:  # the keys may be on the workers alone
            session.with_defaults(settings, runs.ignore)
    given = os.environ.get("SMOLFORGE_TOKEN", "").strip()
    token = given or stored_token(config.home())
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(setup.host, setup.port))
        port = listener.getsockname()[1]
        access = Access(token, setup.host, port, setup.origins)
        if not is_loopback(setup.host):
            show(Notice("Other machines can reach this server, and it speaks plain HTTP. Put TLS in front of it."))
        dispatcher = stack.enter_context(closing(Dispatcher(database_url=setup.database_url, jobs=setup.jobs)))
        ledger = stack.enter_context(closing(Ledger(config.home())))
        secret = os.environ.get("SMOLFORGE_WEBHOOK_SECRET", "").strip()
        webhooks = stack.enter_context(closing(Webhooks(ledger, setup.webhooks, secret)))
        previews = stack.enter_context(closing(Previews()))
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(setup.host, setup.host)
        address = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
        link = (setup.origins[0].rstrip("/") if setup.origins else address) + ("/" if given else f"/?token={token}")

        async def run() -> None:
            with closing(Hub(dispatcher, policy.covers, webhooks.announce)) as hub:
                webhooks.start()
                hub.start([status for status in _unfinished(dispatcher, webhooks) if policy.covers(status.dir)])
                site = Site(access, policy, dispatcher, hub, ledger, previews, setup.apply, setup.plan_first)
                await _Server(site, lambda: on_ready(link)).serve([listener])

        with suppress(KeyboardInterrupt):
            asyncio.run(run())


class _Server(uvicorn.Server):
    def __init__(self, site: Site, on_ready: Callable[[], None]) -> None:
        super().__init__(
            uvicorn.Config(
                application(site),
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=3,
                log_config=None,
                access_log=False,  # the first link holds the token
            )
        )
        self._hub, self._on_ready = site.hub, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._hub.close()  # or open streams would hold it up
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise UsageError("--host is empty. Give an address, such as 127.0.0.1.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} is in use. Choose another with --port; 0 takes any free one.") from None
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _unfinished(dispatcher: Dispatcher, webhooks: Webhooks) -> list[Status]:
    found = {status.run: status for status in dispatcher.statuses() if status.state in BUSY}
    for run in webhooks.unfinished():
        with suppress(UnknownRunError):
            found[run] = dispatcher.status(run)
    return [*found.values()]
