"""Takes a picture of a preview with a Chromium that can reach nothing else."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from smolforge.seams import UsageError

WIDTH, HEIGHT = 1280, 800
SETTLING = 8.0  # seconds to wait for a page that never stops loading
PATIENCE = 40.0  # seconds for all of it

_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find() -> str | None:
    named = os.environ.get("SMOLFORGE_CHROMIUM")
    return next(filter(None, map(shutil.which, (named,) if named else _PROGRAMS)), None)


def confinement(port: int) -> list[str]:
    """All but the preview goes to a proxy that cannot be found, and no other name or address resolves."""
    return [
        "--proxy-server=http://nowhere.invalid:9",
        f"--proxy-bypass-list=<-loopback>;*.localhost:{port}",
        f"--host-resolver-rules=MAP *.localhost 127.0.0.1:{port}, MAP * ~NOTFOUND",
        # WebRTC and QUIC would send UDP past both. Builds differ in which of the first two they know.
        "--webrtc-ip-handling-policy=disable_non_proxied_udp",
        "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
        "--disable-quic",
        "--disable-features=MediaRouter,WebRtcHideLocalIpsWithMdns",
    ]


def shoot(program: str, url: str, port: int) -> bytes:
    """A PNG of the page. `port` is the one place that the browser may connect to."""
    with _browser(program, port) as browser:
        browser.ask("Browser.setDownloadBehavior", behavior="deny")
        target = browser.ask("Target.createTarget", url="about:blank")["targetId"]
        browser.page = browser.ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        browser.ask("Page.enable")
        browser.ask("Page.setLifecycleEventsEnabled", enabled=True)
        browser.ask("Emulation.setDeviceMetricsOverride", width=WIDTH, height=HEIGHT, deviceScaleFactor=1, mobile=False)
        opened = browser.ask("Page.navigate", url=url)
        if failure := opened.get("errorText"):
            raise UsageError(f"The preview's first page does not load ({failure}). Open the preview to see why.")
        browser.settle(opened.get("loaderId", ""))
        return base64.b64decode(browser.ask("Page.captureScreenshot", format="png")["data"])


class _Browser:
    """The DevTools protocol: JSON messages that each end in a NUL."""

    def __init__(self, pipe: socket.socket) -> None:
        self.page = ""
        self._pipe, self._inbox, self._sent = pipe, bytearray(), 0
        self._deadline = time.monotonic() + PATIENCE
        self._idle: set[str] = set()  # the loads that have finished

    def ask(self, method: str, **parameters: object) -> dict[str, Any]:
        number = self._send(method, parameters)
        while (message := self._receive(self._deadline)).get("id") != number:
            pass
        if "error" in message:
            raise UsageError(f"Chromium could not take the picture: {message['error'].get('message')}. Try again.")
        return dict(message["result"])

    def settle(self, load: str) -> None:
        deadline = min(self._deadline, time.monotonic() + SETTLING)
        with suppress(TimeoutError):
            while load not in self._idle:
                self._receive(deadline)

    def _send(self, method: str, parameters: dict[str, object]) -> int:
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": parameters}
        self._pipe.sendall(json.dumps(message | ({"sessionId": self.page} if self.page else {})).encode() + b"\0")
        return self._sent

    def _receive(self, deadline: float) -> dict[str, Any]:
        while (end := self._inbox.find(0)) < 0:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._pipe.settimeout(left)
            if not (data := self._pipe.recv(1 << 20)):
                raise ConnectionError
            self._inbox += data
        message: dict[str, Any] = json.loads(self._inbox[:end].decode(errors="replace"))
        del self._inbox[: end + 1]
        match message:
            case {"method": "Page.javascriptDialogOpening"}:
                self._send("Page.handleJavaScriptDialog", {"accept": False})
            case {"method": "Page.lifecycleEvent", "params": {"name": "networkAlmostIdle", "loaderId": str(load)}}:
                self._idle.add(load)
        return message


@contextmanager
def _browser(program: str, port: int) -> Iterator[_Browser]:
    """Chromium leaves when its pipe closes, so it does not outlive this process."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="smolforge-", ignore_cleanup_errors=True) as home:
        flags = ["--headless", "--remote-debugging-pipe", f"--user-data-dir={home}/profile", *confinement(port)]
        flags += ["--no-first-run", "--disable-gpu", "--disable-extensions", "--disable-sync", "--mute-audio"]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-breakpad"]
        flags += ["--password-store=basic", "--use-mock-keychain", "--hide-scrollbars", "--block-new-web-contents"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # it does not start as root otherwise
        process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null 2>"$HOME/errors"', "sh", program, *flags],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "LANG": "C.UTF-8"},
            cwd=home,
            start_new_session=True,
        )
        theirs.close()
        try:
            yield _Browser(ours)
        except TimeoutError:
            raise UsageError(f"The page was not drawn within {PATIENCE:g} seconds. Open the preview instead.") from None
        except ConnectionError:
            with open(f"{home}/errors", errors="replace") as errors:
                why = errors.read().strip()[-500:] or "It gave no reason."
            raise UsageError(f"{program} stopped: {why} Set SMOLFORGE_CHROMIUM to one that works.") from None
        finally:
            ours.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
