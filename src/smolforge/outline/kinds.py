"""Which files are worth reading, and which of those are tests. Paths only, and fast enough for very many."""

import re
from functools import lru_cache

from smolforge.syntax import Family, family

_CODE = re.compile(
    r"\.(?:py|[cm]?[jt]s|[jt]sx|rs|go|java|kts?|scala|groovy|cs|fs|swift|dart|rb|php|lua|p[lm]|exs?|erl|hs|ml|clj|jl|r"
    r"|c|h|cc|[ch]pp|cxx|mm?|zig|nim|sh|bash|sql|vue|svelte|proto|pyx)$"
)
_TEXT = re.compile(
    r"\.(?:mdx?|rst|txt|adoc|toml|ya?ml|json|ini|cfg|conf|xml|html?|s?css|tf|gradle|cmake|mk)$|(?:^|/)[A-Za-z]+$"
)
_GENERATED_FOLDER = re.compile(
    r"(?:^|/)(?:node_modules|_?vendor|third_party|site-packages|dist|\.venv|__pycache__|__snapshots__|[^/]*\.egg-info)/"
    r"|[\x00-\x1f\x7f]"
)
_GENERATED_NAME = re.compile(r"[.-](?:min|bundle|pb|generated|lock)\.\w+$|_pb2(?:_grpc)?\.py$|[\x00-\x1f\x7f]")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests|__tests__|spec|testdata|e2e)/|^(?:test|t)/|(?:^|/)src/test/")
_TEST_NAME = re.compile(r"^(?:test_[^/]*|tests?\.\w+|conftest\.py)$|(?:[._](?:test|spec)|[a-z]Tests?)\.\w+$")


def is_code(path: str) -> bool:
    return _CODE.search(path) is not None and not _is_generated(path)


def is_text(path: str) -> bool:
    """Documentation, settings and templates."""
    return _TEXT.search(path) is not None and not _is_generated(path)


def is_test(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return _folder(folder)[1] or (("est" in name or "spec" in name) and _TEST_NAME.search(name) is not None)


def _is_generated(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return _folder(folder)[0] or _GENERATED_NAME.search(name) is not None


@lru_cache(maxsize=2**15)
def _folder(folder: str) -> tuple[bool, bool]:
    """Whether it holds generated files, and whether tests."""
    return bool(_GENERATED_FOLDER.search(f"{folder}/")), bool(_TEST_FOLDER.search(f"{folder}/"))


def language(path: str) -> Family | None:
    return _language(path[path.rfind(".") :])


@lru_cache(maxsize=256)
def _language(suffix: str) -> Family | None:
    return "js" if suffix in (".vue", ".svelte") else family(f"file{suffix}")
