"""The user's npm settings, which make npm, pnpm and Yarn find the same packages in the sandbox."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from smolforge.environments.records import InstallError
from smolforge.environments.registry import Registry, hosts_of, read_setting, readable, redact, secrets_of

_YARN_ALIAS = "registry.yarnpkg.com"  # Yarn's lock files name the public registry so
_ADDRESS = re.compile(r"(@[\w.-]+:)?registry")
_SECRET = re.compile(r"//.*:(_authToken|_auth|_password|keyfile)")
_CONNECTION = re.compile(r"//.*:(username|certfile)|always-auth|ca|cafile|strict-ssl|fetch-[a-z-]+")
_RESOLUTION = re.compile(
    r"legacy-peer-deps|strict-peer-(deps|dependencies)|auto-install-peers|shamefully-hoist|node-linker|save-exact"
    r"|save-prefix|install-strategy|lockfile-version|omit-lockfile-registry-resolved|ignore-scripts|before"
    r"|min-release-age|package-lock|allow-remote|(strict-)?allow-scripts|replace-registry-host"
)
_USERS_ONLY = re.compile(r"allow-git|dangerously-allow-all-scripts")  # a project may not lift these guards


@cache
def public_registry() -> str:
    """npm's own default, which lock files use to mean whichever registry their reader has chosen."""
    unset = ["--userconfig", os.devnull, "--globalconfig", f"{os.devnull}/none"]
    env = {name: value for name, value in os.environ.items() if not name.lower().startswith("npm_config_")}
    try:
        command = ["npm", "config", "get", "registry", *unset]
        return subprocess.run(command, cwd="/", env=env, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise InstallError(f"npm does not run ({error}). Install Node.js with npm.") from None


def parse_npmrc(text: str) -> dict[str, str]:
    pairs = [(n, value.strip("\"'")) for n, value in re.findall(r"(?m)^\s*([^#;\s=]+)[ \t]*=[ \t]*(.*\S)", text)]
    listed = ",".join(value for name, value in pairs if name == "allow-scripts[]")
    return dict(pairs) | ({"allow-scripts": listed} if listed else {})


def project_npmrc(text: str) -> str:
    """Those of a project's settings that choose packages. Others could run code or weaken the connection."""
    kept = {name: value for name, value in parse_npmrc(text).items() if "${" not in value}
    return "".join(f"{n}={v}\n" for n, v in kept.items() if _RESOLUTION.fullmatch(n) or _ADDRESS.fullmatch(n))


def npm_settings() -> dict[str, str]:
    variables = {
        name[11:] if name[11:].startswith(("//", "@")) else name[11:].lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_") and value
    }
    prefix = variables.get("prefix") or Path(shutil.which("node") or "/usr/bin/node").resolve().parent.parent
    system = variables.get("globalconfig") or Path(prefix, "etc", "npmrc")
    settings = {"fetch-retries": "1", "fetch-retry-mintimeout": "1000"}
    if yarn := re.search(r'(?m)^registry "?([^"\s]+)', read_setting(Path.home() / ".yarnrc")):
        settings["registry"] = yarn[1]
    for path in ("/etc/npmrc", system, variables.get("userconfig") or Path.home() / ".npmrc"):
        settings |= parse_npmrc(re.sub(r"\$\{(\w+)\??\}", lambda v: os.environ.get(v[1], ""), read_setting(Path(path))))
    patterns = (_ADDRESS, _SECRET, _CONNECTION, _RESOLUTION, _USERS_ONLY)
    settings |= variables
    settings["registry"] = settings.get("registry") or public_registry()
    return {name: value for name, value in settings.items() if any(p.fullmatch(name) for p in patterns)}


def addresses(settings: dict[str, str]) -> list[str]:
    return [value for name, value in settings.items() if _ADDRESS.fullmatch(name)]


def without_credentials(settings: dict[str, str]) -> dict[str, str]:
    return {name: redact(value) for name, value in settings.items() if not name.startswith("//")}


def npm_registry(settings: dict[str, str], *, has_yarn: bool = False) -> Registry:
    urls = addresses(settings)
    hosts = hosts_of(urls)
    secrets = (*secrets_of(urls), *(value for name, value in settings.items() if _SECRET.fullmatch(name)))
    chosen = {n: v for n, v in without_credentials(settings).items() if not _CONNECTION.fullmatch(n)}
    return Registry(
        hosts=(*hosts, _YARN_ALIAS) if (has_yarn or shutil.which("yarn")) and public_registry() in urls else hosts,
        mounts=readable(Path(value).absolute() for name, value in settings.items() if name.endswith("file")),
        secrets=secrets,
        identity=tuple(f"{name}={value}" for name, value in sorted(chosen.items())),
    )
