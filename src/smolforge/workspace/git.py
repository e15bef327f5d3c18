"""Runs git on the host, cut off from whatever could redirect it."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct

from smolforge.seams import SmolforgeError, UsageError

# These say who the user is and where their configuration lies. The other GIT_* variables, which a hook or an editor
# may have left behind, would point git at another repository or index.
_KEPT = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitError(SmolforgeError):
    """Git failed."""


class Git(Struct, frozen=True):
    options: tuple[str, ...]
    env: Mapping[str, str]

    @classmethod
    def private(cls, git_dir: Path) -> "Git":
        """Git on a repository of our own, with no configuration or attributes from anywhere else."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"HOME": str(git_dir), "XDG_CONFIG_HOME": str(git_dir), "GIT_DIR": str(git_dir)}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        return cls(("-C", str(git_dir)), env)

    @classmethod
    def users(cls, folder: Path) -> "Git":
        """Git as the user has configured it, but taking no lock and starting no monitor."""
        env = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_KEPT)}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        return cls(("-C", str(folder), "-c", "core.fsmonitor=false"), env)

    def with_index(self, index: Path) -> "Git":
        # A split index would put its shared half into the user's .git.
        return Git((*self.options, "-c", "core.splitIndex=false"), {**self.env, "GIT_INDEX_FILE": str(index)})

    def without_hooks(self, configured: Sequence[str]) -> "Git":
        """Hooks that are defined in the settings (git 2.54) ignore `core.hooksPath`, and are turned off by name."""
        env = {**self.env, "GIT_CONFIG_COUNT": str(len(configured))}
        for number, name in enumerate(configured):  # `-c` could not take a name with an equals sign
            env |= {f"GIT_CONFIG_KEY_{number}": f"hook.{name}.enabled", f"GIT_CONFIG_VALUE_{number}": "false"}
        return Git((*self.options, "-c", f"core.hooksPath={os.devnull}"), env)

    def start(self, *arguments: str, errors: int | IO[bytes] = subprocess.PIPE) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["git", *self.options, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=self.env,
                bufsize=1 << 16,
            )
        except FileNotFoundError:
            raise UsageError("git is not on PATH. Install it: smolforge keeps its snapshots with git.") from None

    def run(self, *arguments: str, feed: bytes = b"") -> bytes:
        with self.start(*arguments) as process:
            output, errors = process.communicate(feed)
        if process.returncode:
            raise GitError((errors + output).decode(errors="replace").strip() or f"git {' '.join(arguments)} failed.")
        return output

    def ask(self, *arguments: str) -> str | None:
        """Git's answer as text, or None if it has none."""
        try:
            return os.fsdecode(self.run(*arguments)).removesuffix("\n")
        except GitError:
            return None


def records(output: bytes) -> list[str]:
    """The items of a listing made with -z."""
    return os.fsdecode(output).split("\0")[:-1]


def quoted(path: str) -> bytes:
    """A path in git's C-style quoting."""
    raw = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'"%b"' % raw.replace(b"\n", b"\\n").replace(b"\r", b"\\r")


def make_repository(git_dir: Path, config: str) -> None:
    """What `git init` does, without a process and without the user's templates."""
    for name in ("objects/pack", "objects/info", "refs", "info"):
        (git_dir / name).mkdir(parents=True, exist_ok=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    (git_dir / "config").write_text(config)
