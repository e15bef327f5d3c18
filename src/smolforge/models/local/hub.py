"""List and download a Hugging Face repository's files.

The hub's client supplies the session and the token. Its own download is not used: it starts afresh in each process.
"""

import functools
import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import msgspec

from smolforge.events import Progress
from smolforge.models.failures import FEW_TRIES, TransientError, retrying
from smolforge.seams import Emit, ProviderError
from smolforge.version import __version__

_TIMEOUT = httpx2.Timeout(300, connect=10)
# The hub may answer 400 to a request for the whole of a larger file, but serves it in ranges.
_LARGEST_WHOLE = 50 * 10**9
_RANGE = 10**9


class UnavailableError(ProviderError):
    """The hub cannot be reached, or will not give this model."""


class _Large(msgspec.Struct):
    oid: str


class File(msgspec.Struct):
    path: str
    oid: str
    type: str = "file"
    size: int = 0
    lfs: _Large | None = None

    @property
    def digest(self) -> str:
        return self.lfs.oid if self.lfs else self.oid


def offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise ProviderError(
            f"The model needs {size_text(needed)} in {folder}, which has {size_text(free)} free. "
            "Make room, or set SMOLFORGE_HOME to a folder on a larger disk."
        )


def list_files(repository: str, emit: Emit) -> dict[str, File]:
    if offline():
        raise UnavailableError(f"{repository} is not downloaded and HF_HUB_OFFLINE is set. Unset it for one run.")

    def attempt() -> dict[str, File]:
        files: list[File] = []
        url: str | None = f"{_endpoint()}/api/models/{repository}/tree/main?recursive=true"
        while url and url.startswith(f"{_endpoint()}/"):  # the token goes nowhere else
            with _get(url, repository) as response:
                files += msgspec.json.decode(response.read(), type=list[File])
                url = response.links.get("next", {}).get("url")
        return {file.path: file for file in files if file.type == "file" and _is_safe(file)}

    try:
        return retrying(attempt, emit)
    except msgspec.DecodeError:
        raise UnavailableError(f"{_host()} did not answer like a model hub. Check HF_ENDPOINT.") from None
    except ProviderError as error:
        raise UnavailableError(str(error)) from None


def missing_bytes(files: Sequence[File], folder: Path) -> int:
    """How much is left to download."""
    return sum(max(0, file.size - _size(_partial(file, folder))) for file in files if not _is_whole(file, folder))


def download(repository: str, files: Sequence[File], folder: Path, emit: Emit) -> None:
    """Bring each file to its own path under `folder`, going on from whatever an earlier process left."""
    total = sum(file.size for file in files)
    finished = 0
    shown = 0.0

    def show(have: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > 0.2 or finished + have == total:
            shown = time.monotonic()
            emit(Progress(f"Downloading {repository}", finished + have, total))

    for file in files:
        if not _is_whole(file, folder):
            _download(repository, file, folder, show, emit)
        finished += file.size


def _download(repository: str, file: File, folder: Path, show: Callable[[int], None], emit: Emit) -> None:
    from huggingface_hub import hf_hub_url

    url = hf_hub_url(repository, file.path, endpoint=_endpoint())
    partial = _partial(file, folder)
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()

    def attempt(end: int) -> None:
        if (have := _size(partial)) < end:
            last = end - 1 if file.size > _LARGEST_WHOLE else ""
            headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-{last}"} if have or last else {})
            with _get(url, repository, headers) as response:
                have = have if response.status_code == 206 else 0
                with partial.open("ab" if have else "wb") as out:
                    for piece in response.iter_bytes():
                        have += out.write(piece)
                        if have > file.size:
                            break
                        show(have)
        if have < end:
            raise TransientError(f"The download of {file.path} stopped early.", advice="Run again to go on with it.")

    step = _RANGE if file.size > _LARGEST_WHOLE else _LARGEST_WHOLE
    for start in range(0, file.size, step):
        retrying(functools.partial(attempt, min(start + step, file.size)), emit)
    if _digest(partial, file) != file.digest:
        partial.unlink()
        raise ProviderError(f"{file.path} of {repository} arrived damaged and was removed. Run again to fetch it anew.")
    partial.replace(folder / file.path)


@contextmanager
def _get(url: str, repository: str, headers: dict[str, str] | None = None) -> Iterator[httpx2.Response]:
    from huggingface_hub import get_session, get_token

    # Not the client's own headers: building those makes a request of its own and reports on the user's tools.
    headers = {"User-Agent": f"smolforge/{__version__}", **(headers or {})}
    if token := get_token():
        headers["Authorization"] = f"Bearer {token}"
    advice = "Check the network and run again; a download goes on where it stopped."
    try:
        with get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT, follow_redirects=True) as response:
            said = f"{_host()} answered {response.status_code} for {repository}."
            if response.status_code in (408, 429) or response.is_server_error:
                raise TransientError(said, advice=advice)
            if not response.is_success:
                raise UnavailableError(f"{said} Check the name; a gated or private model needs HF_TOKEN.")
            yield response
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise TransientError(f"Cannot reach {_host()}: {error}.", tries=FEW_TRIES, advice=advice) from None
    except (httpx2.UnsupportedProtocol, httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeEncodeError):
        raise UnavailableError("No request can be made to the model hub. Check HF_ENDPOINT and HF_TOKEN.") from None
    except httpx2.RequestError as error:
        raise TransientError(f"The connection to {_host()} broke ({type(error).__name__}).", advice=advice) from None


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _host() -> str:
    return urlsplit(_endpoint()).netloc.rpartition("@")[2]


def _is_safe(file: File) -> bool:
    """Both values become part of a local path. A gated repository lists its digests as stars."""
    return re.fullmatch("[0-9a-f*]+", file.digest) is not None and not {"", ".", ".."} & set(file.path.split("/"))


def _partial(file: File, folder: Path) -> Path:
    # Named by content, so that a file that changed on the hub is never joined to the start of its old version.
    return folder / f"{file.path}.{file.digest[:12]}.part"


def _is_whole(file: File, folder: Path) -> bool:
    """Only verified files get their real name. Small ones are checked again, as an edit may keep the size."""
    path = folder / file.path
    return path.is_file() and _size(path) == file.size and (bool(file.lfs) or _digest(path, file) == file.digest)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _digest(path: Path, file: File) -> str:
    """Large files are named by their SHA-256, and small ones as git names a blob."""
    digest = hashlib.new("sha256" if len(file.digest) == 64 else "sha1", b"" if file.lfs else b"blob %d\0" % file.size)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: digest).hexdigest()
