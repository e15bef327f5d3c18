"""The Modal backend: a sandbox in an app of the user's workspace, from a registry image or a layer over one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from smolforge.sandboxes.allowlist import literal
from smolforge.sandboxes.hosted import service
from smolforge.sandboxes.hosted.backend import hosted_backend
from smolforge.sandboxes.hosted.service import Address, GoneError, NoImageError
from smolforge.seams import SandboxError

if TYPE_CHECKING:
    import modal
    from modal.container_process import ContainerProcess

_APP = "smolforge"
_LONGEST_LIFE = 24 * 3600
_LEASE = "/run/smolforge-lease"
# Modal's timeout cannot be renewed. But a sandbox ends with its first process, and this one ends with the lease.
_KEEPER = 'touch "$0"; while [ $(($(date +%s) - $(stat -c %Y "$0"))) -le "$1" ]; do sleep 1; done'


class Modal:
    title = "Modal"
    # A name is let through for TLS only.
    before_setup = (
        "sed -i 's,http://deb.debian.org,https://deb.debian.org,' /etc/apt/sources.list /etc/apt/sources.list.d/* "
        "2>/dev/null\n"
    )

    def __init__(self) -> None:
        service.require("modal")

    def rent(self, image: str, memory_mb: int, hosts: Sequence[str]) -> "_Machine":
        import modal

        with _explained(f"start a sandbox from {image}"):
            app = modal.App.lookup(_APP, create_if_missing=True)
            is_saved = image.startswith("im-") and image[3:].isalnum()
            try:
                sandbox = modal.Sandbox.create(
                    *("sh", "-c", _KEEPER, _LEASE, str(service.TIME_TO_LIVE)),
                    app=app,
                    image=modal.Image.from_id(image) if is_saved else modal.Image.from_registry(image).entrypoint([]),
                    timeout=_LONGEST_LIFE,
                    memory=(min(memory_mb, 512), memory_mb),  # billed by the first or by use, whichever is more
                    outbound_policy=_policy(hosts),
                )
            except modal.exception.NotFoundError as error:
                raise NoImageError(f"Modal has no image {image} for this token ({error}). Check --image.") from None
        return _Machine(sandbox)


def _policy(hosts: Sequence[str]) -> "modal.OutboundPolicy":
    """Not `block_network`, which would shut out previews too."""
    import modal

    names = [host for host in hosts if not literal(host)]
    blocks = [f"{address}/{address.max_prefixlen}" for address in map(literal, hosts) if address]
    routes = [modal.OutboundRoute.tls(domains=names)] if names else []
    routes += [modal.OutboundRoute.ip(cidrs=blocks)] if blocks else []
    return modal.OutboundPolicy(routes=[*routes, modal.OutboundRoute.any().block()])


class _Machine:
    _process: "ContainerProcess[bytes]"

    def __init__(self, sandbox: "modal.Sandbox") -> None:
        self._sandbox = sandbox

    def start(self, script: str) -> Iterator[bytes]:
        with _explained("start a command"):
            self._process = self._sandbox.exec("sh", "-c", script, workdir="/", text=False)

        def output() -> Iterator[bytes]:
            with _explained("read a command's output", is_fatal=True):
                yield from self._process.stdout

        return output()

    def send(self, data: bytes) -> None:
        with _explained("send a request", is_fatal=True):
            self._process.stdin.write(data)
            self._process.stdin.drain()

    def renew(self) -> None:
        with _explained("renew the sandbox"):
            self._sandbox.exec("touch", _LEASE, timeout=20).wait()

    def address(self, port: int) -> Address:
        with _explained("open a preview"):
            credentials = self._sandbox.create_connect_token(port=port)
        return Address(credentials.url, {"Authorization": f"Bearer {credentials.token}"})

    def save(self, name: str) -> str:
        with _explained("save an image"):
            return self._sandbox.snapshot_filesystem(timeout=600).object_id

    def kill(self) -> None:
        with _explained("kill the sandbox"):
            self._sandbox.terminate()
            self._sandbox.detach()


@contextmanager
def _explained(action: str, *, is_fatal: bool = False) -> Iterator[None]:
    import modal

    try:
        yield
    except SandboxError:
        raise
    except modal.exception.AuthError as error:
        raise SandboxError(
            f"Modal has no valid token: {str(error).partition('.')[0]}. "
            "Run `modal token new`, or set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET."
        ) from None
    except Exception as error:  # the SDK lets through those of gRPC and of asyncio
        said = str(error) or type(error).__name__
        if is_fatal:
            raise GoneError("Modal", said) from error
        advice = "Check your connection, and the logs of the smolforge app in your Modal dashboard."
        raise SandboxError(f"Modal could not {action}: {said.rstrip('.')}. {advice}") from error


BACKEND = hosted_backend("modal", Modal)
