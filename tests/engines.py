"""A real container engine for the tests, and an image that needs no registry."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

_PACKAGES = "python3,python3-pytest"
IMAGE = f"localhost/smolforge-test:{hashlib.sha256(_PACKAGES.encode()).hexdigest()[:12]}"
# Podman's own defaults raise these limits, which a CI machine may forbid, and crun needs more of its kernel.
_SETTINGS = """\
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=512:512"]
[engine]
runtime = "runc"
"""


def podman(*arguments, **options):
    return subprocess.run(["podman", *arguments], check=True, capture_output=True, text=True, **options).stdout.strip()


def use_podman(request):
    """Points the engine at the tests' settings, and gives the image's name."""
    if missing := [name for name in ("podman", "runc") if not shutil.which(name)]:
        _lacking(f"{missing[0]} is not installed")
    file = request.getfixturevalue("tmp_path_factory").getbasetemp() / "containers.conf"
    file.write_text(_SETTINGS)
    request.getfixturevalue("monkeypatch").setenv("CONTAINERS_CONF", str(file))
    return _built()


def _lacking(why):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


@cache
def _built():
    """The engine's own store keeps it between sessions. One worker builds it while the others wait."""
    with Path(tempfile.gettempdir(), f"smolforge-test-image-{os.getuid()}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(["podman", "image", "exists", IMAGE]).returncode:
            _bootstrap()
    return IMAGE


def _bootstrap():
    as_root = [] if os.getuid() == 0 else ["sudo", "-n"]
    program = shutil.which("debootstrap", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program or (as_root and not (shutil.which("sudo") and subprocess.run([*as_root, "true"]).returncode == 0)):
        _lacking("building the test image takes debootstrap, and root or sudo")
    suite, mirror, components = _source()
    folder = tempfile.mkdtemp(prefix="smolforge-test-image-", dir="/var/tmp")
    try:
        options = ["--variant=minbase", f"--include={_PACKAGES}", f"--components={components}"]
        built = subprocess.run([*as_root, program, *options, suite, f"{folder}/root", mirror], capture_output=True)
        assert built.returncode == 0, built.stdout[-2000:] + built.stderr[-2000:]
        spared = [f"--exclude=./{path}/*" for path in ("var/cache/apt/archives", "usr/share/doc", "usr/share/locale")]
        with subprocess.Popen([*as_root, "tar", "-cC", f"{folder}/root", *spared, "."], stdout=subprocess.PIPE) as tar:
            podman("import", "-", IMAGE, stdin=tar.stdout)
    finally:
        subprocess.run([*as_root, "rm", "-rf", "--one-file-system", folder], check=True)


def _source():
    """This system's own release, from the mirror that apt uses for it."""
    fields = "$(ORIGIN) $(RELEASE) $(CODENAME) $(REPO_URI)"
    listed = subprocess.run(["apt-get", "indextargets", "--format", fields], capture_output=True, text=True).stdout
    for origin, release, codename, mirror in (line.split() for line in listed.splitlines() if len(line.split()) == 4):
        if origin in ("Debian", "Ubuntu") and release == codename and "-" not in release and mirror.startswith("http"):
            return codename, mirror, "main,universe" if origin == "Ubuntu" else "main"
    return _lacking("apt knows no Debian or Ubuntu mirror; run apt-get update")
