"""The E2B backend: a microVM, from a template that is built once for each image and size."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from smolforge.sandboxes.hosted import service
from smolforge.sandboxes.hosted.backend import hosted_backend
from smolforge.sandboxes.hosted.service import Address, GoneError, NoImageError
from smolforge.seams import SandboxError

if TYPE_CHECKING:
    import e2b

_OWN = "template:"  # before the name of a template or snapshot in the user's account
_EVERYWHERE = "0.0.0.0/0"
_CPUS = 2


class E2B:
    title = "E2B"
    before_setup = ""

    def __init__(self) -> None:
        service.require("e2b")
        if not os.environ.get("E2B_API_KEY", "").strip():
            raise SandboxError("--sandbox e2b needs a key. Set E2B_API_KEY to one from your E2B dashboard.")

    def rent(self, image: str, memory_mb: int, hosts: Sequence[str]) -> "_Machine":
        import e2b

        with _explained(f"start a sandbox from {image}"):
            if image.startswith(_OWN):
                return _Machine(_create(image.removeprefix(_OWN), hosts))
            # A sandbox's size is its template's.
            name = f"smolforge-{hashlib.sha256(image.encode()).hexdigest()[:16]}-{memory_mb}-{_owner()}"
            with suppress(NoImageError):
                return _Machine(_create(name, hosts))
            e2b.Template.build(e2b.Template().from_image(image), name, cpu_count=_CPUS, memory_mb=memory_mb)
            return _Machine(_create(name, hosts))


def _owner() -> str:
    """Part of a name that nobody else can foresee, so that it cannot lead to a stranger's public template."""
    return hashlib.sha256(b"smolforge " + os.environ["E2B_API_KEY"].encode()).hexdigest()[:12]


def _create(template: str, hosts: Sequence[str]) -> "e2b.Sandbox":
    import e2b

    network: e2b.SandboxNetworkOpts = {"deny_out": [_EVERYWHERE], "allow_public_traffic": False}
    if hosts:
        network["allow_out"] = list(hosts)
    try:
        return e2b.Sandbox.create(
            template,
            timeout=service.TIME_TO_LIVE,
            metadata={"made_by": "smolforge"},
            network=network,
            lifecycle={"on_timeout": "kill"},
            debug=False,  # E2B_DEBUG would run the commands on this machine
        )
    except e2b.SandboxException as error:
        if error.status_code == 404 or (error.status_code in (400, 403) and "template" in str(error).lower()):
            raise NoImageError(f"E2B has no template {template} for this key ({error}). Check --image.") from None
        raise


class _Machine:
    def __init__(self, sandbox: "e2b.Sandbox") -> None:
        self._sandbox = sandbox
        self._pid = 0

    def start(self, script: str) -> Iterator[bytes]:
        with _explained("start a command"):
            handle = self._sandbox.commands.run(
                script, background=True, user="root", cwd="/", stdin=True, timeout=0, retain_output=False
            )
        self._pid = handle.pid

        def output() -> Iterator[bytes]:
            with _explained("read a command's output", is_fatal=True):
                for stdout, stderr, _ in handle:
                    yield (stdout or stderr or "").encode()

        return output()

    def send(self, data: bytes) -> None:
        with _explained("send a request", is_fatal=True):
            self._sandbox.commands.send_stdin(self._pid, data)

    def renew(self) -> None:
        with _explained("renew the sandbox"):
            self._sandbox.set_timeout(service.TIME_TO_LIVE, request_timeout=20)

    def address(self, port: int) -> Address:
        token = self._sandbox.traffic_access_token or ""
        return Address(f"https://{self._sandbox.get_host(port)}", {"e2b-traffic-access-token": token})

    def save(self, name: str) -> str:
        with _explained("save a snapshot"):
            return _OWN + self._sandbox.create_snapshot(name, request_timeout=600).snapshot_id

    def kill(self) -> None:
        with _explained("kill the sandbox"):
            self._sandbox.kill(request_timeout=20)


@contextmanager
def _explained(action: str, *, is_fatal: bool = False) -> Iterator[None]:
    import e2b

    try:
        yield
    except SandboxError:
        raise
    except e2b.AuthenticationException:
        raise SandboxError("E2B refused the key. Check E2B_API_KEY against your E2B dashboard.") from None
    except (e2b.SandboxNotFoundException, e2b.SandboxNotRunningException) as error:
        raise GoneError("E2B", "it was killed, or its time ran out") from error
    except Exception as error:  # the SDK lets through those of the three HTTP libraries under it
        said = str(error).replace(os.environ.get("E2B_API_KEY", "").strip() or "\0", "****") or type(error).__name__
        if is_fatal:
            raise GoneError("E2B", said) from error
        advice = "Check your connection, and your plan's limits on memory and on sandboxes at once."
        raise SandboxError(f"E2B could not {action}: {said.rstrip('.')}. {advice}") from error


BACKEND = hosted_backend("e2b", E2B)
