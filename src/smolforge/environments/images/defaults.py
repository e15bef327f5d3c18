"""The image for a stack. Each is a full Debian one, since slim ones lack compilers and, for most stacks, Python."""

import re
from contextlib import suppress

from smolforge.environments.records import InstallError
from smolforge.seams import Files
from smolforge.text import read_text

_PYTHONS = ("3.13", "3.12", "3.11", "3.10", "3.14")  # in order of preference; the guest needs 3.10
_NODES = ("22", "18", "20", "24")


def usual_image(stack: str, files: Files) -> str:
    """A project's files pick only among these versions, so they cannot name an image of their own."""
    if stack in ("node", "typescript", "react"):
        stated = re.match(r"\s*v?(\d+)", read_text(files, ".nvmrc") or read_text(files, ".node-version"))
        tag = f"node:{stated[1] if stated and stated[1] in _NODES else _NODES[0]}"
    else:
        tag = {"rust": "rust:1", "go": "golang:1"}.get(stack) or f"python:{_python(files)}"
    return f"docker.io/library/{tag}-bookworm"


def _python(files: Files) -> str:
    from packaging.specifiers import SpecifierSet

    from smolforge.environments.python.manifests import read_manifests

    stated = re.search(r"3\.\d+", read_text(files, ".python-version"))
    versions = sorted(_PYTHONS, key=lambda version: not stated or version != stated[0])
    with suppress(InstallError):  # the model may be here to mend the manifest
        accepted = SpecifierSet(read_manifests(files).python)
        versions.sort(key=lambda version: not accepted.contains(f"{version}.99"))
    return versions[0]
