"""Prepares the throw-away .git that each copy gets, so that git works in the sandbox."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from smolforge.seams import Mount
from smolforge.workspace.folder import Folder
from smolforge.workspace.git import Git, make_repository
from smolforge.workspace.ignore import DOTENV, LITTER, literal
from smolforge.workspace.repository import Repository
from smolforge.workspace.snapshots import EMPTY_TREE, FILE, Snapshots

OBJECTS = Path("/run/smolforge/objects")
_CONFIG = "[user]\nname = smolforge\nemail = smolforge@localhost\n[gc]\nauto = 0\n[core]\nbare = false\n"
_FILES = ("HEAD", "config", "index", "packed-refs", "shallow", "info/exclude")


def borrow(template: Path, repository: Repository) -> list[Mount]:
    """The user's branches, tags and index, over their objects."""
    config = _CONFIG
    if (autocrlf := repository.settings.get("autocrlf", "").lower()) in ("true", "input"):
        config += f"autocrlf = {autocrlf}\n"
    if repository.settings.get("filemode") == "false":
        config += "filemode = false\n"
    if repository.object_format == "sha256":
        config += "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
    make_repository(template, config)

    kinds = ("refs/heads", "refs/tags", "refs/remotes")
    refs = repository.reader.run("for-each-ref", "--format=%(HEAD)%(objectname) %(refname)", *kinds).splitlines()
    (template / "packed-refs").write_bytes(b"".join(row[1:] + b"\n" for row in refs))
    if current := next((row for row in refs if row.startswith(b"*")), None):
        (template / "HEAD").write_bytes(b"ref: %b\n" % current.partition(b" ")[2])
    elif head := repository.commit_id("HEAD"):
        (template / "HEAD").write_text(f"{head}\n")
    elif unborn := repository.reader.ask("symbolic-ref", "HEAD"):
        (template / "HEAD").write_bytes(os.fsencode(f"ref: {unborn}\n"))
    if (repository.common_dir / "shallow").is_file():
        shutil.copyfile(repository.common_dir / "shallow", template / "shallow")

    git = Git.private(template)
    git.run("update-index", "-z", "--index-info", feed=_feed(row[2:] for row in repository.index))
    if sparse := [row.partition("\t")[2] for row in repository.index if row[0] == "S"]:
        git.run("update-index", "-z", "--skip-worktree", "--stdin", feed=_feed(sparse))
    return _with_alternates((repository.common_dir / "objects").resolve(), OBJECTS, repository.top)


def invent(template: Path, objects: Path, snapshots: Snapshots, tree: str) -> list[Mount]:
    """One commit that holds `tree`. To be called before any snapshot that the sandbox should not see is stored."""
    _first_commit(template, snapshots, tree)
    shutil.copytree(snapshots.objects, objects, copy_function=_link)
    return [Mount(objects, OBJECTS)]


def isolate(template: Path, snapshots: Snapshots, tree: str) -> None:
    """One commit that holds `tree`, with its objects in the template and no others."""
    if commit := _first_commit(template, snapshots, tree):
        pack = str(template / "objects" / "pack" / "pack")
        snapshots.git.run("pack-objects", "--quiet", "--revs", "--window=0", pack, feed=commit + b"\n")


def exclude(template: Path, mount_points: Sequence[str]) -> None:
    lines = (*LITTER, *DOTENV, *map(literal, mount_points))
    (template / "info" / "exclude").write_bytes(os.fsencode("\n".join(lines) + "\n"))


def install(template: Path, folder: Folder) -> None:
    for name in _FILES:
        if (template / name).exists():
            folder.create(f".git/{name}", FILE, (template / name).read_bytes())
    folder.create(".git/objects/info/alternates", FILE, f"{OBJECTS}\n".encode())
    for name in ("objects/pack", "refs/heads", "refs/tags"):
        folder.descriptor(f".git/{name}", make=True)


def _first_commit(template: Path, snapshots: Snapshots, tree: str) -> bytes | None:
    make_repository(template, _CONFIG)
    if tree == EMPTY_TREE:
        return None
    identity = ("-c", "user.name=smolforge", "-c", "user.email=smolforge@localhost")
    commit = snapshots.git.run(*identity, "commit-tree", "-m", "The project before this run", tree).strip()
    (template / "packed-refs").write_bytes(commit + b" refs/heads/main\n")
    snapshots.git.with_index(template / "index").run("-c", "core.protectNTFS=false", "read-tree", tree)
    return commit


def _with_alternates(source: Path, target: Path, root: Path, depth: int = 5) -> list[Mount]:
    """A clone made with --shared or --reference borrows objects in its turn."""
    mounts = [Mount(source, target)]
    listing = source / "info" / "alternates"
    for line in os.fsdecode(listing.read_bytes()).splitlines() if depth and listing.is_file() else ():
        lender, seen_at = (source / line).resolve(), Path(os.path.normpath(target / line))
        if line and (lender / "pack").is_dir() and lender.name == "objects" and not seen_at.is_relative_to(root):
            mounts += _with_alternates(lender, seen_at, root, depth - 1)
    return mounts


def _feed(rows: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{row}\0" for row in rows))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
