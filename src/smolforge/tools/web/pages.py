"""Reads one page as text. It goes through the sandbox's proxy, so every redirect is held to the allow-list too."""

import re
import socket
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from urllib.parse import urljoin

import httpx2

from smolforge.sandboxes.proxy import Proxy
from smolforge.seams import ToolError
from smolforge.text import decode
from smolforge.version import __version__

MAX_BYTES = 5 << 20
MAX_REDIRECTS = 5
HEADERS = {"User-Agent": f"smolforge/{__version__}"}

_TEXT = re.compile(r"text/|application/([\w.-]+\+)?(json|xml|javascript|(x-)?yaml|toml)|$")


def read_page(url: str, hosts: Sequence[str], seconds: float, record: Callable[[str, bool], None]) -> str:
    if not re.match(r"(?i)https?://", url):
        raise ToolError("The address must start with http:// or https://.")
    with closing(Proxy(socket.create_server(("127.0.0.1", 0)), hosts)) as proxy:
        try:
            response, body = _get(url, proxy.variables()["http_proxy"], seconds)
            problem = "" if response.is_success else f"It answered {response.status_code} {response.reason_phrase}"
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            problem = str(error) or type(error).__name__
        finally:
            reached, refused = proxy.visits()
            for host in (*reached, *refused):
                record(host, host in refused)
    if refused:
        raise ToolError(f"{refused[0]} is not on the allow-list. Only the user can add it, with --allow-host.")
    if problem:
        raise ToolError(f"Cannot read {url}: {problem.rstrip('.')}.")
    kind = response.headers.get("Content-Type", "").lower()
    if not _TEXT.match(kind):
        raise ToolError(f"{url} is {kind.partition(';')[0][:80]}, not text.")
    if "html" in kind:
        return _markdown(body, response.charset_encoding, str(response.url))
    with suppress(LookupError, ValueError):
        body = body.decode(response.charset_encoding).encode() if response.charset_encoding else body
    return decode(body)


def body_of(response: httpx2.Response, deadline: float) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"The answer is over {MAX_BYTES >> 20} MB.")
        if time.monotonic() > deadline:
            raise ToolError("The answer took too long.")
    return bytes(body)


def _get(url: str, proxy: str, seconds: float) -> tuple[httpx2.Response, bytes]:
    """Redirects are followed here, since the client would read their bodies with no limit."""
    deadline = time.monotonic() + seconds
    headers = {**HEADERS, "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}
    with httpx2.Client(transport=httpx2.HTTPTransport(proxy=proxy), headers=headers) as client:
        for _ in range(MAX_REDIRECTS + 1):
            with client.stream("GET", url, timeout=max(deadline - time.monotonic(), 0.1)) as response:
                if response.next_request is None:
                    return response, body_of(response, deadline)
                url = str(response.next_request.url)
    raise ToolError(f"The address redirects more than {MAX_REDIRECTS} times.")


def _markdown(html: bytes, encoding: str | None, url: str) -> str:
    from bs4 import BeautifulSoup, ParserRejectedMarkup
    from markdownify import MarkdownConverter

    try:
        with warnings.catch_warnings(action="ignore"):  # of markup that looks like XML or a file name
            soup = BeautifulSoup(html, "html.parser", from_encoding=encoding)
    except ParserRejectedMarkup:
        return decode(html)
    for clutter in soup(["script", "style", "nav", "footer", "svg", "img", "noscript", "template"]):
        clutter.extract()
    content = soup.find("main") or soup.find(None, role="main") or soup
    for link in content.find_all("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(url, str(link["href"]))
    try:
        text = MarkdownConverter(heading_style="atx", escape_underscores=False).convert_soup(content)
    except RecursionError:
        text = content.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text.replace("\r\n", "\n")).strip()
