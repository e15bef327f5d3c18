"""Runs inside an image, on its own Python, and prints what installs need to know about it."""

import glob
import json
import os
import re
import shutil
import site
import sys

_PROGRAMS = ("apt-get", "apk", "dnf", "node", "npm", "pnpm", "yarn", "go", "cargo")
_SOURCES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d/*", "/etc/apk/repositories", "/etc/yum.repos.d/*")


def _sources() -> list[str]:
    found = []
    for path in sorted(path for pattern in _SOURCES for path in glob.glob(pattern)):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, errors="replace") as file:
                found += re.findall(r"https?://[^\s/]+", re.sub(r"#.*", "", file.read()))
    return [re.sub(r"(?<=://).*@", "", address) for address in found]


def _main() -> None:
    sites = [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
    pips = [path for folder in sites for path in glob.glob(f"{folder}/pip/__pip-runner__.py")]
    node = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("node") or "/")))
    facts = {
        "programs": [name for name in _PROGRAMS if shutil.which(name)],
        "sources": _sources(),
        "node_headers": node if os.path.isfile(f"{node}/include/node/node.h") else "",
        "python": sys.executable,
        "base_python": os.path.realpath(sys.executable),
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefix": sys.prefix,
        "base_prefix": sys.base_prefix,
        "sites": sites,
        "distributions": [path for folder in sites for path in sorted(glob.glob(f"{folder}/*.*-info"))],
        "pip": pips[0] if pips else "",
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    _main()
