"""A fake for those parts of Modal's SDK that talk to the service. Each call must fit the real one's signature."""

import inspect
import os
import threading
import time
from functools import wraps
from types import SimpleNamespace

import modal
from modal._utils.async_utils import synchronizer
from modal.container_process import ContainerProcess
from modal.io_streams import MAX_BUFFER_SIZE, StreamReader, StreamWriter
from modal.types import SandboxConnectCredentials


def like(owner, name=None):
    """The fake then gets the real method's arguments by name, defaults included."""

    def decorate(fake):
        signature = inspect.signature(getattr(owner, name or fake.__name__))
        own = [parameter for parameter in signature.parameters.values() if parameter.name not in ("self", "cls")]
        signature = signature.replace(parameters=own)

        @wraps(fake)
        def checked(self, *args, **kwargs):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return fake(self, SimpleNamespace(**bound.arguments))

        return checked

    return decorate


def isolate(monkeypatch, folder, port):
    """Whatever is left of the real SDK has no token, and knows only a port of the test's own."""
    for name in [name for name in os.environ if name.startswith("MODAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MODAL_CONFIG_PATH", str(folder / "modal.toml"))
    monkeypatch.setenv("MODAL_SERVER_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(modal.config, "_user_config", {})


class ModalService:
    def __init__(self, fleet):
        self.fleet = fleet
        self.created = []
        self.is_token_valid = True

    def install(self, monkeypatch):
        monkeypatch.setattr(modal, "App", SimpleNamespace(lookup=self.lookup))
        monkeypatch.setattr(modal, "Sandbox", SimpleNamespace(create=self.create))
        monkeypatch.setattr(modal, "Image", SimpleNamespace(from_registry=self.from_registry, from_id=self.from_id))

    @like(modal.App)
    def lookup(self, call):
        if not self.is_token_valid:
            raise modal.exception.AuthError("Token not found")
        assert call.create_if_missing
        return call.name

    @like(modal.Image)
    def from_registry(self, call):
        return _Image(call.tag, is_saved=False)

    @like(modal.Image)
    def from_id(self, call):
        return _Image(call.image_id, is_saved=True)

    @like(modal.Sandbox)
    def create(self, call):
        assert call.app and 10 <= call.timeout <= 24 * 3600 and call.memory[0] <= call.memory[1]
        if call.image.is_saved and call.image.object_id not in self.fleet.saved:
            raise modal.exception.NotFoundError("Image not found")
        if "no-such" in call.image.object_id:
            raise modal.exception.ImageBuildError("image not found", "im-0")
        machine = self.fleet.start(call.image.object_id, _allowed(call.outbound_policy))
        machine.deadline = time.monotonic() + call.timeout
        (machine.root / "run").mkdir(exist_ok=True)
        self.created.append(call)
        return _Sandbox(machine, call.args)


def _allowed(policy):
    """Read from what the real SDK would send."""
    if policy is None:
        return None
    inner = synchronizer._translate_in(policy)
    inner._validate()
    *routes, last = inner._to_proto().routes
    if "block" not in str(last):
        return None
    return [name.strip('"').removesuffix("/32") for route in routes for name in str(route).split() if name[0] == '"']


class _Image:
    def __init__(self, name, is_saved):
        self.object_id, self.is_saved = name, is_saved

    @like(modal.Image)
    def entrypoint(self, call):
        return self


class _Sandbox:
    def __init__(self, machine, command):
        self._machine = machine
        first = _Process(machine, command)

        def end_with_first():
            first.wait()
            machine.has_expired = machine.is_running
            machine.kill()

        threading.Thread(target=end_with_first, daemon=True).start()

    @like(modal.Sandbox)
    def exec(self, call):
        if not self._machine.is_running:
            raise modal.exception.NotFoundError("The Sandbox has already shut down")
        assert sum(map(len, call.args)) < 1 << 16
        return _Process(self._machine, call.args, call.text)

    @like(modal.Sandbox)
    def snapshot_filesystem(self, call):
        self._machine.fleet.save(self._machine, name := f"im-{os.urandom(8).hex()}")
        return _Image(name, is_saved=True)

    @like(modal.Sandbox)
    def create_connect_token(self, call):
        return SandboxConnectCredentials(f"https://{call.port}-sandbox.modal.invalid", "connect-token")

    @like(modal.Sandbox)
    def terminate(self, call):
        self._machine.kill()

    @like(modal.Sandbox)
    def detach(self, call):
        pass


class _Process:
    def __init__(self, machine, command, text=True):
        self._machine, self._text, self._buffer = machine, text, b""
        self._input, self._output = machine.spawn(command)
        self.stdin = self.stdout = self

    @like(StreamWriter)
    def write(self, call):
        self._buffer += call.data
        assert len(self._buffer) <= MAX_BUFFER_SIZE

    @like(StreamWriter)
    def drain(self, call):
        data, self._buffer = self._buffer, b""
        self._machine.feed(self._input, data)

    @like(StreamReader)
    def __iter__(self, call):
        with self._output:
            while data := self._output.read(1 << 15):
                yield data.decode() if self._text else data

    @like(ContainerProcess)
    def wait(self, call):
        with self._input:
            list(self)
        return 0
