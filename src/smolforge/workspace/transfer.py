"""Moves snapshots between machines as git packs, and checks those that arrive."""

import json
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from smolforge.seams import SmolforgeError, UsageError
from smolforge.workspace import history
from smolforge.workspace.git import GitError
from smolforge.workspace.layout import Layout
from smolforge.workspace.paths import folders_of, is_plain, listed, shown
from smolforge.workspace.snapshots import EMPTY_TREE, EXECUTABLE, FILE, LINK, Snapshots, difference

MAX_PACK_MB = 256

_MODES = (FILE, EXECUTABLE, LINK)


def describe(layout: Layout) -> bytes:
    """The layout without what is only mounted, which stays on this machine."""
    mounted = [shown(path) + "/" * is_folder for path, is_folder in layout.mount_points.items()]
    left_out, private = sorted([*layout.left_out, *mounted]), [*layout.private, *layout.mount_points]
    return json.dumps(asdict(replace(layout, mounts=[], mount_points={}, left_out=left_out, private=private))).encode()


def rebuild(state: Path, description: bytes, data: bytes) -> None:
    state, layout = state.resolve(), Layout(**json.loads(description))
    with closing(Snapshots(state / "snapshots")) as snapshots:
        unpack(snapshots, data, (), layout.base)
        history.isolate(state / "template", snapshots, layout.base)
    history.exclude(state / "template", ())
    replace(layout, mounts=[(str(state / "template" / "objects"), str(history.OBJECTS), "read")]).save(state)


def pack(snapshots: Snapshots, trees: Sequence[str], known: Sequence[str]) -> bytes:
    if not (wanted := set(trees) - {*known, EMPTY_TREE}):
        return b""
    anew = "--no-reuse-object"  # the first snapshot is stored uncompressed
    with snapshots.git.start("pack-objects", "--quiet", "--revs", "--window=0", anew, "--stdout") as git:
        assert git.stdin and git.stdout and git.stderr
        git.stdin.write(_revisions(sorted(wanted), known))
        git.stdin.close()
        data = git.stdout.read((MAX_PACK_MB << 20) + 1)
        if len(data) > MAX_PACK_MB << 20:
            git.kill()
            raise UsageError(
                f"The files take over {MAX_PACK_MB} MB compressed, which is the most that goes to or from a worker. "
                "Add what the work does not need to .gitignore, or serve without --database-url."
            )
        if git.wait():
            raise GitError(f"Cannot pack the snapshots: {git.stderr.read().decode(errors='replace').strip()}")
    return data


def unpack(snapshots: Snapshots, data: bytes, trees: Sequence[str], base: str) -> None:
    if data:
        snapshots.git.run("index-pack", "--stdin", feed=data)
    if not (new := sorted(set(trees) - {base})):
        return
    if not all(re.fullmatch("[0-9a-f]{40}", tree) for tree in new):
        raise SmolforgeError("A snapshot's id is not valid.")
    snapshots.git.run("rev-list", "--objects", "--quiet", "--stdin", feed=_revisions(new, [base]))  # none is missing
    for tree in new:
        listing = snapshots.listing(tree)
        folders = folders_of(listing)
        edits = {path: entry for path, entry in difference(snapshots.listing(base), listing).items() if entry}
        unfit = {path for path, entry in edits.items() if not is_plain(path) or entry.mode not in _MODES}
        if unfit := unfit | (folders & listing.keys()):
            raise SmolforgeError(f"A snapshot holds what is not a file of the project: {listed(sorted(unfit))}.")


def _revisions(trees: Sequence[str], known: Sequence[str]) -> bytes:
    lines = (*trees, *(f"^{tree}" for tree in known if tree != EMPTY_TREE))
    return "".join(f"{line}\n" for line in lines).encode()
