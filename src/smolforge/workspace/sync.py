"""Reads the user's folder again, and merges what has changed there with other work."""

from pathlib import Path

from smolforge.seams import UsageError
from smolforge.workspace import stamps
from smolforge.workspace.copies import take
from smolforge.workspace.folder import Folder
from smolforge.workspace.intake import refuse_unfit, rules_for, survey
from smolforge.workspace.layout import Layout
from smolforge.workspace.merge import ClashError, Merger
from smolforge.workspace.paths import folders_of, parents, shown
from smolforge.workspace.repository import Repository
from smolforge.workspace.scan import Scanner
from smolforge.workspace.snapshots import EMPTY_TREE, Snapshots, Writer, difference
from smolforge.workspace.stamps import Stamps


def take_again(state: Path, layout: Layout, snapshots: Snapshots) -> str:
    root = Path(layout.root)
    refuse_unfit(root)
    if not root.exists():
        if layout.base != EMPTY_TREE:  # moved or unmounted, which is not a wish to delete every file
            raise UsageError(f"The project's folder, {root}, is gone. Put it back, or start anew where it is now.")
        return EMPTY_TREE
    repository, known, began = Repository.find(root), Stamps.load(state, layout), stamps.now()
    outer, private = rules_for(root, state, repository)
    # What is mounted cannot be in the copy, and would seem to have been deleted there.
    scanner = Scanner(outer, [*private, *layout.private, *layout.mount_points], layout.max_mb)
    last = snapshots.listing(known.tree)
    with Folder(root) as source, Writer(snapshots) as writer:
        scan, listing = survey(root, source, scanner, repository), {}
        for path, status in scan.files.items():
            entry = last.get(path)
            if entry is None or not known.match(path, status):
                entry = take(source, scan, path, writer, entry)
            if entry:
                listing[path] = entry
        if forbidden := set(scan.unreadable):  # not known to have changed, let alone to be deleted
            listing |= {path: last[path] for path in last if not forbidden.isdisjoint((path, *parents(path)))}
        tree = writer.tree(known.tree, listing)
    if (seen := Stamps.of(tree, scan, began)) != known:
        seen.save(state)
    return tree


def merge_trees(state: Path, snapshots: Snapshots, base: str, ours: str, theirs: str) -> tuple[str, tuple[str, ...]]:
    if ours in (base, theirs):
        return theirs, ()
    if theirs == base:
        return ours, ()
    old, mine, other = map(snapshots.listing, (base, ours, theirs))
    merged, clashes = dict(other), set()
    with Writer(snapshots) as writer:
        merger = Merger(snapshots, snapshots.read, writer.add)
        for path, entry in difference(old, mine).items():
            try:
                entry = merger.merge(old.get(path), entry, other.get(path))
            except ClashError:
                clashes.add(path)
                entry = merger.settle(old.get(path), entry, other.get(path))
            if entry:
                merged[path] = entry
            else:
                merged.pop(path, None)
        if both := folders_of(merged) & merged.keys():
            for path in merged.keys() - other.keys():
                if not both.isdisjoint((path, *parents(path))):
                    clashes.add(path)
                    del merged[path]
        return writer.tree(theirs, merged), tuple(map(shown, sorted(clashes)))
