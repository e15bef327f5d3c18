"""Start, watch and stop the child process that runs llama.cpp."""

import json
import math
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from smolforge.seams import ProviderError

SLOTS = 16  # replies decoded at once. The CPU kernels work on four rows at a time.
BATCH = 256  # tokens. llama.cpp notices that a client has hung up only between batches.
_LOG_BYTES, _LOG_LINES = 4000, 12
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class Server:
    """A loaded model, answering at `url` to whoever has `key`."""

    def __init__(self, file: Path, window: int) -> None:
        self.key = secrets.token_urlsafe(32)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        self.process = subprocess.Popen(
            # -P keeps the script's folder off the import path.
            [sys.executable, "-P", str(Path(__file__).with_name("engine.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ},  # huge pages: it loads three times as fast
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        try:
            sizes = {"window": window, "threads": usable_cores(), "slots": SLOTS, "batch": BATCH}
            self.url = self._load({"file": str(file), "key": self.key, **sizes})
            if not self.url:
                self.process.wait()
                advice = "Check that the file is whole; if memory is short, lower --context-window."
                raise self._failure(f"llama.cpp could not load {file}", advice)
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        """Raise ProviderError if the process has died."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.2)  # its connections break a moment before it can be reaped
            raise self._failure("The built-in model stopped", "If memory is short, lower --context-window.")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self._log):
            if stream:
                stream.close()

    def _load(self, settings: dict[str, str | int]) -> str:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(settings).encode() + b"\n")
        return str(self.process.stdout.readline().decode().strip())

    def _failure(self, what: str, advice: str) -> ProviderError:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_BYTES, max(0, size - _LOG_BYTES)).decode(errors="replace")
        # llama.cpp logs the last four characters of its key, which dies with the process.
        log = "".join(f"\n  {line}" for line in tail.splitlines()[-_LOG_LINES:] if "api_keys" not in line)
        code = self.process.returncode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return ProviderError(f"{what} ({how}). {advice} Its log ends:{log}")


def usable_cores() -> int:
    """The cores that this process may run on, within a container's quota. Spare threads slow llama.cpp badly."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
