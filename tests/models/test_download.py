"""Choosing, downloading and caching a model, against a stand-in hub on loopback."""

import hashlib
import json
import random
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from smolforge.events import Event, Notice, Progress
from smolforge.models import describe
from smolforge.models.local import cache
from smolforge.models.local.source import Repository, choose_gguf, parse
from smolforge.seams import ProviderError, UsageError

WEIGHTS = random.Random(0).randbytes(200_000)


class Hub(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {"a/b": {"m-Q4_K_M.gguf": WEIGHTS, "m-Q8_0.gguf": b"large"}}
        self.seen: list[tuple[str, dict[str, str]]] = []
        self.send_at_most: int | None = None
        self.ranges = True
        self.damage = False
        self.refuse_above = len(WEIGHTS) * 1000


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        self.server.seen.append((self.path, {name.lower(): value for name, value in self.headers.items()}))
        owner, name, action, _, *rest = self.path.removeprefix("/api/models")[1:].split("/")
        files = self.server.repositories.get(f"{owner}/{name}")
        if files is None:
            self.reply(403, b"")
        elif action == "tree":
            self.list_page(list(files.items()))
        elif not self.path.endswith("?cdn"):
            self.reply(302, b"", Location=f"{self.path}?cdn")
        else:
            data = files["/".join(rest).removesuffix("?cdn")]
            asked = self.headers.get("Range") if self.server.ranges else None
            first, last = (asked or "bytes=0-")[6:].split("-")
            data = (data[::-1] if self.server.damage else data)[int(first) : int(last) + 1 if last else None]
            if len(data) > self.server.refuse_above:
                self.reply(400, b"")
            else:
                self.reply(206 if asked else 200, data, self.server.send_at_most)

    def list_page(self, files: list[tuple[str, bytes]]) -> None:
        route, _, page = self.path.partition("&page=")
        number = int(page or 0)
        path, data = files[number]
        entry = {"path": path, "size": len(data), "oid": hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()}
        if not path.endswith(".json"):
            entry |= {"oid": "0", "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
        link = f'<{self.server.url}{route}&page={number + 1}>; rel="{"next" if files[number + 1 :] else "last"}"'
        self.reply(200, json.dumps([entry]).encode(), Link=link)

    def reply(self, status: int, data: bytes, limit: int | None = None, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[:limit])


@pytest.fixture
def hub(monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def obtain(name: str, home: Path) -> tuple[str, Path, list[Event]]:
    events: list[Event] = []
    source, file = cache.obtain(name, home / "models", events.append)
    return str(source), file, events


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("name", ["a/b", "a/b-1.5:Q8_0", "a/b/m.gguf", "a/b/Q4/m-00001-of-00002.gguf"])
def test_names_round_trip(name: str) -> None:
    assert str(parse(name)) == name


SPLIT = ["Q6_K/m-00001-of-00002.gguf", "Q6_K/m-00002-of-00002.gguf"]
LISTING = ["mmproj-Q4_K_M.gguf", "model.q4_k_m.gguf", "m-BF16.gguf", "model-F16.gguf", "m-Q4_0_4_4.gguf", *SPLIT]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("", ["model.q4_k_m.gguf"]), ("f16", ["model-F16.gguf"]), ("Q6_K", SPLIT), ("m-BF16.gguf", ["m-BF16.gguf"])],
)
def test_the_quantisation_is_chosen(choice: str, expected: list[str]) -> None:
    assert choose_gguf(Repository("a/b", choice), LISTING) == expected


def test_a_missing_quantisation_lists_the_others() -> None:
    with pytest.raises(UsageError, match=r"has no Q4_0\..*m-BF16\.gguf"):
        choose_gguf(Repository("a/b", "Q4_0"), LISTING)


def test_a_download_is_announced_and_then_needs_no_network(hub: Hub, tmp_path: Path) -> None:
    _, file, events = obtain("a/b", tmp_path)
    assert file.read_bytes() == WEIGHTS
    assert [type(event) for event in events].count(Notice) == 1 and isinstance(events[0], Notice)
    assert events[-1] == Progress("Downloading a/b", len(WEIGHTS), len(WEIGHTS))
    assert {headers["authorization"] for _, headers in hub.seen} == {"Bearer hf_test"}
    hub.seen.clear()
    code = (
        "import sys, pathlib; from smolforge.models.local import cache, model;"
        "cache.obtain('a/b', pathlib.Path(sys.argv[1]), print); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "models"], text=True).split()
    assert not hub.seen and not {"huggingface_hub", "numpy", "gguf", "xllamacpp"} & set(loaded)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_later_run_goes_on_from_the_partial_file(hub: Hub, tmp_path: Path, ranges: bool) -> None:
    hub.send_at_most = 1000
    with pytest.raises(ProviderError, match="goes on where it stopped"):
        obtain("a/b", tmp_path)
    assert "not downloaded" in describe("local:a/b", None, tmp_path)
    hub.send_at_most, hub.ranges = None, ranges
    assert obtain("a/b", tmp_path)[1].read_bytes() == WEIGHTS
    assert hub.seen[-1][1]["range"] == "bytes=6000-"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_file_too_large_for_one_request_comes_in_ranges(
    hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, ranges: bool
) -> None:
    monkeypatch.setattr("smolforge.models.local.hub._LARGEST_WHOLE", 100_000)
    monkeypatch.setattr("smolforge.models.local.hub._RANGE", 70_000)
    hub.refuse_above, hub.send_at_most = 100_000, 1000
    with pytest.raises(ProviderError, match="goes on where it stopped"):
        obtain("a/b", tmp_path)
    hub.seen.clear()
    hub.send_at_most, hub.ranges, hub.refuse_above = None, ranges, 100_000 if ranges else len(WEIGHTS)
    assert obtain("a/b", tmp_path)[1].read_bytes() == WEIGHTS
    expected = ["bytes=6000-69999", "bytes=70000-139999", "bytes=140000-199999"]
    assert [headers["range"] for path, headers in hub.seen if path.endswith("?cdn")] == expected[: 3 if ranges else 1]


def test_a_damaged_download_is_not_kept(hub: Hub, tmp_path: Path) -> None:
    hub.damage = True
    with pytest.raises(ProviderError, match="arrived damaged"):
        obtain("a/b", tmp_path)
    hub.damage = False
    assert obtain("a/b", tmp_path)[1].read_bytes() == WEIGHTS


def test_a_listed_path_cannot_leave_the_cache(hub: Hub, tmp_path: Path) -> None:
    hub.repositories["a/b"] = {"../../m-Q4_K_M.gguf": WEIGHTS}
    with pytest.raises(UsageError, match="neither GGUF nor safetensors"):
        obtain("a/b", tmp_path)


def test_a_full_disk_is_found_first(hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    with pytest.raises(ProviderError, match="Make room"):
        obtain("a/b", tmp_path)
    assert not any("resolve" in path for path, _ in hub.seen)


def test_offline_mode_makes_no_request(hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    obtain("a/b", tmp_path)
    hub.seen.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ProviderError, match="HF_HUB_OFFLINE"):
        obtain("a/b:Q8_0", tmp_path)
    assert not hub.seen


def test_a_second_run_waits_for_the_first(hub: Hub, tmp_path: Path) -> None:
    waiting = threading.Event()
    with ThreadPoolExecutor() as pool:
        second = []

        def start_second(event: Event) -> None:
            if isinstance(event, Notice):
                second.append(pool.submit(cache.obtain, "a/b", tmp_path, lambda event: waiting.set()))
                assert waiting.wait(60)

        assert cache.obtain("a/b", tmp_path, start_second) == second[0].result()
    assert sum(path.endswith("?cdn") for path, _ in hub.seen) == 1


def test_an_unconvertible_model_is_refused_before_its_weights(hub: Hub, tmp_path: Path, llama: Path) -> None:
    hub.repositories["a/b"] = contents(llama) | {"config.json": b'{"model_type": "gpt2"}'}
    with pytest.raises(UsageError, match="architecture is gpt2"):
        obtain("a/b", tmp_path)
    assert not any(path.endswith(".safetensors") for path, _ in hub.seen)


def test_the_fallback_is_announced_each_time_until_the_default_is_had(hub: Hub, tmp_path: Path, llama: Path) -> None:
    hub.repositories[cache.FALLBACK.id] = contents(llama)
    name, file, (notice, *_) = obtain("", tmp_path)
    assert name == cache.FALLBACK.id and isinstance(notice, Notice)
    assert not list((tmp_path / "models").rglob("*safetensors*"))

    hub.repositories[cache.DEFAULT.id] = {cache.DEFAULT.choice: WEIGHTS}
    hub.seen.clear()
    assert obtain("", tmp_path) == (name, file, [notice]) and not hub.seen
    assert describe(None, None, tmp_path).startswith(f"local:{name} (in place of")

    obtain(notice.text.rpartition("--model local:")[2], tmp_path)
    name, _, events = obtain("", tmp_path)
    assert (name, events) == (str(cache.DEFAULT), [])


def test_an_interrupted_default_is_resumed_rather_than_replaced(hub: Hub, tmp_path: Path) -> None:
    hub.repositories[cache.DEFAULT.id] = {cache.DEFAULT.choice: WEIGHTS}
    hub.send_at_most = 10
    with pytest.raises(ProviderError, match="goes on where it stopped"):
        obtain("", tmp_path)
    assert not any(cache.FALLBACK.id in path for path, _ in hub.seen)
