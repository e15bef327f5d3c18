"""Tells from a project's files how it is served."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from smolforge.seams import Files
from smolforge.text import read_text

_PACKAGES = ("", "frontend/", "client/", "web/", "app/")
_SITES = ("", "public/", "www/", "site/", "static/", "dist/", "src/", "docs/")
_MOST_READ = 200  # Python files
_SERVERS = {"express", "fastify", "koa", "hono", "@hapi/hapi", "@nestjs/core", "next", "nuxt", "astro", "vite"}
_SERVERS |= {"react-scripts", "parcel", "webpack-dev-server", "@angular/cli", "serve", "http-server"}
_APP = re.compile(r"(?m)^(\w+) *(?::[^=\n]+)?= *(?:\w+\.)?(Flask|FastAPI|Starlette)\(")
_FACTORY = re.compile(r"(?m)^def create_app\(")
_STANDALONE = re.compile(r"HTTPServer\(|make_server\(|\bweb\.run_app\(")


@dataclass(frozen=True)
class Start:
    kind: Literal["static", "command"]
    command: str


def detect(files: Files) -> Start | None:
    """A server comes before a page, which that server may have to build or to feed."""
    paths = set(files.paths)
    if command := next(_node(files, paths), None) or next(_python(files), None):
        return Start("command", command)
    if (site := next((folder for folder in _SITES if f"{folder}index.html" in paths), None)) is not None:
        return Start("static", f"python3 -I -m http.server $PORT --bind 127.0.0.1 --directory {site or '.'}")
    return None


def _node(files: Files, paths: set[str]) -> Iterator[str]:
    for folder in (folder for folder in _PACKAGES if f"{folder}package.json" in paths):
        try:
            package = json.loads(read_text(files, f"{folder}package.json"))
            scripts = {name: text for name, text in package.get("scripts", {}).items() if isinstance(text, str)}
            needed = {*package.get("dependencies", ()), *package.get("devDependencies", ())}
        except (ValueError, AttributeError, TypeError, RecursionError):
            continue
        for name in (name for name in ("dev", "start", "serve") if name in scripts):
            named = (folder + word.removeprefix("./") for word in scripts[name].split())
            listens = any(".listen(" in read_text(files, path) for path in named if path in paths)
            if listens or needed & _SERVERS:
                port = " -- --port $PORT" * bool(re.fullmatch(r"vite( dev| serve)?", scripts[name]))
                yield f"{f'cd {folder[:-1]} && ' if folder else ''}npm run {name}{port}"


def _python(files: Files) -> Iterator[str]:
    if "django" in read_text(files, "manage.py"):
        yield "python manage.py runserver 127.0.0.1:$PORT --noreload"
    sources = (path for path in files.paths if path.endswith(".py") and not re.search(r"(^|/)(tests?\b|test_)", path))
    for path in sorted((path for path in sources if path.count("/") < 3), key=lambda path: path.count("/"))[
        :_MOST_READ
    ]:
        text = read_text(files, path)
        module = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        where = "PYTHONPATH=src:$PYTHONPATH " * path.startswith("src/")
        app = _APP.search(text)
        if (app and app[2] == "Flask") or ("Flask(" in text and _FACTORY.search(text)):
            target = shlex.quote(f"{module}:{app[1]}" if app else module)
            yield f"{where}python -m flask --app {target} run --port $PORT"
        elif app:
            yield f"{where}python -m uvicorn {shlex.quote(f'{module}:{app[1]}')} --port $PORT"
        elif path in ("app.py", "main.py", "server.py") and _STANDALONE.search(text):
            yield f"python {path}"
