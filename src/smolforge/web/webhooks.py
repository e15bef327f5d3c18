"""Tells other services when a run changes state. Messages are signed as the Standard Webhooks specification says."""

import base64
import hashlib
import hmac
import logging
import secrets
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime

import httpx2
import msgspec

from smolforge.events import Record
from smolforge.seams import StoreError, UsageError
from smolforge.web.access import is_loopback
from smolforge.web.ledger import Ledger
from smolforge.worker import BUSY, Status

WAITS = (1.0, 5.0, 30.0, 120.0, 600.0)  # before each further try
TIMEOUT = 10.0

# Only the oldest message of each run, so that a run's states arrive in order and hold up no other run's.
_NEXT = """
SELECT number, id, body, tries, due FROM deliveries
WHERE number IN (SELECT min(number) FROM deliveries WHERE receiver = ? GROUP BY run) ORDER BY due LIMIT 1
"""

_log = logging.getLogger(__name__)


class Announcement(Record, frozen=True):
    type: str  # "run." and the state
    timestamp: datetime
    data: Status


class Webhooks:
    def __init__(self, ledger: Ledger, urls: Sequence[str], secret: str, waits: Sequence[float] = WAITS) -> None:
        self._ledger, self._waits = ledger, waits
        # An address may hold a secret, so only its hash is stored and only its host is logged.
        self._urls = {hashlib.sha256(url.encode("utf-8", "replace")).hexdigest(): _url(url) for url in urls}
        self._key = _key(secret) if urls else b""
        self._news = {receiver: threading.Event() for receiver in self._urls}
        self._closing = threading.Event()

    def start(self) -> None:
        with self._ledger.transaction() as db:
            db.execute(
                f"DELETE FROM deliveries WHERE receiver NOT IN ({', '.join('?' * len(self._urls))})", [*self._urls]
            )
            if not self._urls:
                db.execute("DELETE FROM announced")
        for receiver in self._urls:
            threading.Thread(target=self._deliver, args=(receiver,), name="webhooks", daemon=True).start()

    def unfinished(self) -> list[str]:
        """The runs that were last announced as busy. They may have ended while the server was down."""
        with self._ledger.transaction() as db:
            return [run for (run,) in db.execute("SELECT run FROM announced WHERE state IN (?, ?, ?)", BUSY)]

    def announce(self, status: Status) -> None:
        if not self._urls:
            return
        body = msgspec.json.encode(Announcement(f"run.{status.state}", datetime.now(UTC), status))
        with self._ledger.transaction() as db:
            if db.execute("SELECT state FROM announced WHERE run = ?", (status.run,)).fetchone() == (status.state,):
                return
            db.execute("INSERT OR REPLACE INTO announced VALUES (?, ?)", (status.run, status.state))
            id = f"msg_{secrets.token_hex(16)}"
            rows = [(receiver, status.run, id, body, time.time()) for receiver in self._urls]
            db.executemany("INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, 0, ?)", rows)
        self._wake()

    def close(self) -> None:
        self._closing.set()
        self._wake()

    def _wake(self) -> None:
        for news in self._news.values():
            news.set()

    def _deliver(self, receiver: str) -> None:
        news = self._news[receiver]
        while not self._closing.is_set():
            try:
                wait = self._try_next(receiver)
            except StoreError as error:
                if not self._closing.is_set():
                    _log.warning("%s", error)
                wait = TIMEOUT
            news.wait(wait)
            news.clear()

    def _try_next(self, receiver: str) -> float | None:
        """How long it is until the next message is due, if there is one."""
        with self._ledger.transaction() as db:
            if not (row := db.execute(_NEXT, (receiver,)).fetchone()):
                return None
        number, id, body, tries, due = row
        if due > time.time():
            return float(due - time.time())
        failure = self._post(self._urls[receiver], id, body)
        with self._ledger.transaction() as db:
            if failure and tries < len(self._waits):
                due = time.time() + self._waits[tries]
                db.execute("UPDATE deliveries SET tries = tries + 1, due = ? WHERE number = ?", (due, number))
                return 0
            db.execute("DELETE FROM deliveries WHERE number = ?", (number,))
        if failure:
            _log.warning(
                "Gave up on a webhook to %s after %d tries: %s.", self._urls[receiver].host, tries + 1, failure
            )
        return 0

    def _post(self, url: httpx2.URL, id: str, body: bytes) -> str:
        """What went wrong, if anything did. Redirects are not followed, and the reply's body is not read."""
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        headers["content-type"] = "application/json"
        try:
            with httpx2.stream(
                "POST", url, content=body, headers=headers, timeout=TIMEOUT, trust_env=not is_loopback(url.host)
            ) as reply:
                return "" if reply.is_success else f"status {reply.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError, ValueError) as error:
            return type(error).__name__


def _url(text: str) -> httpx2.URL:
    try:
        if (url := httpx2.URL(text)).scheme in ("http", "https") and url.host:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise UsageError("--webhook takes an http or https URL, such as https://ci.example.com/smolforge.")


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()
    except ValueError:
        raise UsageError("SMOLFORGE_WEBHOOK_SECRET is not valid: whsec_ must be followed by base64.") from None
    if not key:
        raise UsageError(
            "--webhook needs a secret to sign with. Make one, and give the receiver the same: "
            'export SMOLFORGE_WEBHOOK_SECRET="whsec_$(openssl rand -base64 32)"'
        )
    return key
