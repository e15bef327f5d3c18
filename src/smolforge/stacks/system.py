"""Name the system package whose absence made a command fail, and the command that installs it."""

import os
import re
import sys
from contextlib import suppress
from typing import NamedTuple


class _Manager(NamedTuple):
    install: str
    search: str  # for a file that the table does not know
    column: int


_APT = _Manager("apt-get install", "apt-file search {}", 0)
_DNF = _Manager("dnf install", "dnf provides '*/{}'", 1)
_ZYPPER = _Manager("zypper install", "zypper search --provides {}", 1)
_APK = _Manager("apk add", "apk search {}", 2)
_PACMAN = _Manager("pacman -S", "pacman -F {}", 3)
_BREW = _Manager("brew install", "brew search {}", 4)
_MANAGERS = {
    **dict.fromkeys(("debian", "ubuntu"), _APT),
    **dict.fromkeys(("fedora", "rhel", "centos"), _DNF),
    "suse": _ZYPPER,
    "alpine": _APK,
    "arch": _PACMAN,
    "darwin": _BREW,
}

# What is missing: its package for apt, dnf, apk, pacman and brew. One name stands for all five.
_PACKAGES = {
    "cc gcc x86_64-linux-gnu-gcc aarch64-linux-gnu-gcc stdio.h": "build-essential gcc build-base base-devel gcc",
    "c++ g++": "g++ gcc-c++ g++ gcc gcc",
    "make": "make",
    "cmake": "cmake",
    "git": "git",
    "jq": "jq",
    "curl": "curl",
    "ruby": "ruby",
    "perl": "perl",
    "php": "php",
    "clang": "clang clang clang clang llvm",
    "ffmpeg": "ffmpeg",
    "dot": "graphviz",
    "mvn": "maven",
    "java javac": "default-jdk java-devel openjdk21 jdk-openjdk openjdk",
    "pkg-config": "pkg-config pkgconf pkgconf pkgconf pkgconf",
    "go": "golang-go golang go go go",
    "cargo rustc": "cargo cargo cargo rust rust",
    "node": "nodejs nodejs nodejs nodejs node",
    "npm npx": "npm npm npm npm node",
    "python": "python-is-python3 python-unversioned-command python3 python python",
    "python3": "python3 python3 python3 python python",
    "Python.h": "python3-dev python3-devel python3-dev python python",
    "pg_config libpq-fe.h libpq": "libpq-dev libpq-devel libpq-dev postgresql-libs libpq",
    "mysql_config mysql.h mysqlclient": "libmariadb-dev mariadb-connector-c-devel mariadb-dev mariadb-libs mariadb",
    "openssl/ openssl libssl libcrypto": "libssl-dev openssl-devel openssl-dev openssl openssl",
    "ffi.h libffi": "libffi-dev libffi-devel libffi-dev libffi libffi",
    "zlib.h zlib libz": "zlib1g-dev zlib-devel zlib-dev zlib zlib",
    "sqlite3.h libsqlite3": "libsqlite3-dev sqlite-devel sqlite-dev sqlite sqlite",
    "libxml/ libxml-2.0 libxml2 xml2-config": "libxml2-dev libxml2-devel libxml2-dev libxml2 libxml2",
    "yaml.h libyaml": "libyaml-dev libyaml-devel yaml-dev libyaml libyaml",
    "jpeglib.h libjpeg": "libjpeg-dev libjpeg-turbo-devel libjpeg-turbo-dev libjpeg-turbo jpeg-turbo",
    "curl/ curl-config libcurl": "libcurl4-openssl-dev libcurl-devel curl-dev curl curl",
    "cairo.h cairo libcairo": "libcairo2-dev cairo-devel cairo-dev cairo cairo",
    "glib.h glib-2.0 libglib-2.0": "libglib2.0-dev glib2-devel glib-dev glib2 glib",
    "libGL": "libgl1 mesa-libGL mesa-gl libglvnd mesa",
    "magic.h libmagic": "libmagic-dev file-devel file-dev file libmagic",
}
_KNOWN = {name: packages.split() for names, packages in _PACKAGES.items() for name in names.split()}
_PROJECT_TOOLS = re.compile(r"pytest|ruff|mypy|black|flake8|tox|jest|vitest|vite|mocha|tsc|tsx|eslint|react-scripts")

_NAME = r"([\w+][\w+.-]{0,80})"
_SIGNS = (
    ("header", r"fatal error: '?([\w+./-]{1,80}\.h(?:pp)?)(?:: No such file|' file not found)"),
    ("library", rf"\b{_NAME}: cannot open shared object file"),
    ("library", rf"Error loading shared library {_NAME}:"),
    ("library", rf"cannot find (-l{_NAME})"),
    ("library", rf"(?:No package '{_NAME}' found|Package '?{_NAME}'? was not found in the pkg-config)"),
    ("library", rf"""(?:Package '{_NAME}',.{{0,60}} not found|Dependency "{_NAME}" not found)"""),
    ("program", rf"(?m)(?:sh|line \d+|: \d+): {_NAME}: (?:command )?not found\r?$"),
    ("program", rf"(?m)^(?:make(?:\[\d+\])?|(?:/usr/bin/)?env): \W?{_NAME}\W?: (?:No such file|Command not found)"),
    ("program", rf"(?:command not found: {_NAME}|linker `{_NAME}` not found|\b{_NAME} executable not found)"),
    ("program", rf"""(?:command '{_NAME}' failed: No such file|exec: "{_NAME}": executable file not found)"""),
)


def missing_system_package(output: str, *, is_host: bool = True) -> str | None:
    """One sentence on what the machine lacks and how to install it, or None if the output shows no such thing."""
    for kind, pattern in _SIGNS:
        for match in re.finditer(pattern, output):
            name = re.sub(r"^-l", "lib", next(filter(None, match.groups())))
            if not _PROJECT_TOOLS.fullmatch(name):
                where = f"this machine: {_remedy(name)}" if is_host else f"the image: {_image_remedy(name)}"
                return f"The {kind} `{name}` is missing from {where}."
    return None


def _packages(name: str) -> list[str] | None:
    keys = (name, name.partition(".so")[0], name.partition("/")[0] + "/", f"lib{name}")
    return next((_KNOWN[key] for key in keys if key in _KNOWN), None)


def _image_remedy(name: str) -> str:
    packages = _packages(name)
    return "a `setup` step can add its package" + (f", on Debian {packages[0]}" if packages else "")


def _remedy(name: str) -> str:
    packages = _packages(name)
    manager = next((_MANAGERS[family] for family in _families() if family in _MANAGERS), None)
    if manager is None:
        return "install it with the system's package manager"
    install = manager.install if manager is _BREW or os.geteuid() == 0 else f"sudo {manager.install}"
    if packages is None:
        return f"find its package with `{manager.search.format(name)}`, then run `{install} PACKAGE`"
    return f"install it with `{install} {packages[manager.column % len(packages)]}`"


def _families() -> list[str]:
    import platform

    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return [release["ID"], *release.get("ID_LIKE", "").split()]
    return [sys.platform]
