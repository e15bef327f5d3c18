"""Turns a commit of the user's into a snapshot, in the form that its files have in a working tree."""

import os
import tempfile
from pathlib import Path

from smolforge.seams import UsageError
from smolforge.workspace.folder import Folder
from smolforge.workspace.git import GitError, quoted, records
from smolforge.workspace.repository import Repository
from smolforge.workspace.snapshots import (
    EMPTY_TREE,
    LINK,
    SUBMODULE,
    Entry,
    Listing,
    Snapshots,
    Writer,
    blob_id,
    parse_tree,
)


def import_revision(repository: Repository, revision: str, snapshots: Snapshots, base: str, state: Path) -> str:
    commit = None if revision.startswith("-") else repository.commit_id(revision)
    if commit is None:
        if revision == "HEAD":
            return EMPTY_TREE
        raise UsageError(f"There is no commit {revision!r} in {repository.top}. Name a branch, a tag or a commit id.")
    name = repository.reader.ask("rev-parse", "--symbolic-full-name", revision) or ""
    if revision != "HEAD" and name.startswith(("refs/heads/", "refs/remotes/")):
        commit = repository.reader.ask("merge-base", commit, "HEAD") or commit
    with Writer(snapshots) as writer:
        try:
            listing = _listing(repository, commit, snapshots.listing(base), writer, state)
        except GitError as error:
            way_out = "Check that commit out once, so that git has all its files, and retry."
            raise GitError(f"Git cannot read {revision} in {repository.top}: {error}\n{way_out}") from None
        return writer.tree(base, listing)


def _listing(repository: Repository, commit: str, base: Listing, writer: Writer, state: Path) -> dict[str, Entry]:
    prefix = repository.prefix
    output = repository.reader.run("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", prefix or ".")
    committed = {path[len(prefix) :]: entry for path, entry in parse_tree(output).items() if path.startswith(prefix)}
    sparse = {row.partition("\t")[2][len(prefix) :] for row in repository.index if row[0] == "S"}
    listing: dict[str, Entry] = {}
    differing: dict[str, Entry] = {}
    for path, entry in committed.items():
        here = base.get(path)
        if entry.mode == SUBMODULE:
            listing |= _submodule(repository.top / prefix / path, f"{path}/", entry.blob, base, writer, state)
            continue
        if here and LINK not in (here.mode, entry.mode) and repository.settings.get("filemode") == "false":
            entry = Entry(here.mode, entry.blob)
        if here and here.blob == entry.blob:
            listing[path] = entry
        elif here or path not in sparse:
            differing[path] = entry
    for path in _only_converted(repository, differing, base):
        listing[path] = Entry(differing.pop(path).mode, base[path].blob)
    return listing | _checked_out(repository, differing, writer, state)


def _submodule(place: Path, lead: str, commit: str, base: Listing, writer: Writer, state: Path) -> dict[str, Entry]:
    inside = {path[len(lead) :]: entry for path, entry in base.items() if path.startswith(lead)}
    repository = Repository.find(place) if inside else None
    if repository and repository.top == place and repository.commit_id(commit):
        inside = _listing(repository, commit, inside, writer, state)
    return {lead + path: entry for path, entry in inside.items()}


def _only_converted(repository: Repository, differing: Listing, base: Listing) -> list[str]:
    """The files that git would store exactly as committed, after line-ending conversion and filters."""
    with Folder(repository.top) as folder:
        paths = [path for path in differing if _still_is(folder, repository.prefix + path, base.get(path))]
    if not paths:
        return []
    feed = b"".join(quoted(repository.prefix + path) + b"\n" for path in paths)
    stored = repository.reader.run("hash-object", "--stdin-paths", feed=feed).decode().split()
    untouched = _untouched(repository) if repository.names_programs else {}  # its filters were not run
    found = zip(paths, stored, strict=True)
    return [path for path, blob in found if differing[path].blob in (blob, untouched.get(repository.prefix + path))]


def _untouched(repository: Repository) -> dict[str, str]:
    """The blob in the index of each file that git has seen no change to since."""
    output = repository.reader.run("--literal-pathspecs", "ls-files", "-zsvm", "--", repository.prefix or ".")
    rows = [(head.split(), path) for head, _, path in (row.partition("\t") for row in records(output))]
    doubtful = {path for head, path in rows if head[0] != "H"}
    return {path: head[2] for head, path in rows if path not in doubtful}


def _still_is(folder: Folder, path: str, entry: Entry | None) -> bool:
    try:
        return entry is not None and entry.mode != LINK and blob_id(folder.read(path)) == entry.blob
    except OSError:
        return False


def _checked_out(repository: Repository, entries: Listing, writer: Writer, state: Path) -> dict[str, Entry]:
    if not entries:
        return {}
    with tempfile.TemporaryDirectory(dir=state) as scratch:
        git = repository.reader.with_index(Path(scratch, "index"))
        rows = "".join(f"{entry.mode} {entry.blob}\t{repository.prefix}{path}\0" for path, entry in entries.items())
        git.run("update-index", "-z", "--index-info", feed=os.fsencode(rows))
        git.run("-c", "core.symlinks=true", "checkout-index", "--all", f"--prefix={scratch}/files/")
        with Folder(Path(scratch, "files", repository.prefix)) as folder:
            return {path: Entry(mode, writer.add(folder.read(path, mode))) for path, (mode, _) in entries.items()}
