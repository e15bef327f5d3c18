"""Makes the first snapshot and the frame of the copy from the user's folder, or refuses the folder."""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from smolforge.seams import Mount, UsageError
from smolforge.workspace import first, history, mounts, stamps
from smolforge.workspace.chores import Chore
from smolforge.workspace.copies import furnish
from smolforge.workspace.folder import Folder
from smolforge.workspace.layout import Layout
from smolforge.workspace.paths import folders_of, shown
from smolforge.workspace.repository import Repository, global_ignores, tracked_in
from smolforge.workspace.scan import MEGABYTE, Scan, Scanner, TooLargeError
from smolforge.workspace.snapshots import EMPTY_TREE, Snapshots

_SAMPLE = 2000  # files to measure in a folder that is refused anyway


def refuse_unfit(root: Path) -> None:
    way_out = "Name the project's own folder with -C."
    if shown(str(root)) != str(root):
        raise UsageError(f"The path {shown(str(root))} is not valid UTF-8. Rename the folder.")
    existing = next(path for path in (root, *root.parents) if os.path.exists(path))
    if not existing.is_dir():
        raise UsageError(f"{existing} is a file, not a folder. {way_out}")
    if existing == root and not os.access(root, os.R_OK | os.X_OK):
        raise UsageError(f"You have no permission to read {root}. {way_out}")
    if ".git" in root.parts:
        raise UsageError(f"{root} is git's own folder. {way_out}")
    home = Path(os.path.expanduser("~")).resolve()
    if home.is_relative_to(root) or root == root.parent:
        what = "is your home folder" if root == home else "holds your home folder"
        raise UsageError(f"{root} {what} (at least {_sample(root)}), which is too much to show a model. {way_out}")


def take_in(
    root: Path,
    state: Path,
    snapshots: Snapshots,
    include: tuple[str, ...],
    max_mb: int,
    earlier: Callable[[], Path | None],
) -> tuple[Layout, Scan]:
    """The copy gets all but the snapshot's own files."""
    repository, began = Repository.find(root), stamps.now()
    outer, private = rules_for(root, state, repository)
    scan, seen, base = Scan(), stamps.Stamps(EMPTY_TREE), EMPTY_TREE
    is_top = repository is not None and not repository.prefix
    borrowing = Chore(history.borrow, state / "template", repository) if repository and is_top else None
    try:
        if root.exists():
            with Folder(root) as source:
                scan = survey(root, source, Scanner(outer, private, max_mb), repository)
                seen, lender = (
                    stamps.Stamps.of(base, scan, began),
                    earlier() if scan.size >= first.SHARED_FROM else None,
                )
                base = first.store(source, scan, seen.files, snapshots, state, lender)
    finally:
        if borrowing:
            borrowing.wait()
    (state / "copy").mkdir()
    with Folder(state / "copy") as copy:
        extras = mounts.choose(root, scan, include, private, state)
        inside = [mount for mount in extras.mounts if mount.target.is_relative_to(root)]
        points = {str(mount.target.relative_to(root)): mount.source.is_dir() for mount in inside}
        for_git = borrowing.result() if borrowing else _invent_history(state, repository, snapshots, base)
        history.exclude(state / "template", list(points))
        layout = Layout(
            root=str(root),
            base=base,
            max_mb=max_mb,
            outer_ignores=outer,
            private=private,
            empty_folders=sorted(set(scan.folders) - folders_of([*scan.files, *private]) - {""}),
            left_out=extras.left_out,
            mounts=[(str(mount.source), str(mount.target), mount.mode) for mount in (*extras.mounts, *for_git)],
            mount_points=points,
        )
        furnish(copy, layout, state)
    stamps.Stamps(base, seen.files).save(state)
    layout.save(state)
    return layout, scan


def rules_for(root: Path, state: Path, repository: Repository | None) -> tuple[list[tuple[str, str]], list[str]]:
    """The ignore files from beyond the folder, and the paths in it that are not the project's."""
    return repository.outer_ignores() if repository else global_ignores(state), _private_paths(root, state, repository)


def survey(root: Path, source: Folder, scanner: Scanner, repository: Repository | None) -> Scan:
    scanner.track(repository.tracked() if repository else ())
    try:
        return scanner.scan(source, lambda nested: tracked_in(root / nested))
    except TooLargeError as error:
        raise UsageError(
            f"{root} is too large to copy: {error}. Name a smaller folder with -C, add what the work does not "
            "need to .gitignore, or raise --max-project-mb."
        ) from None


def _invent_history(state: Path, repository: Repository | None, snapshots: Snapshots, base: str) -> list[Mount]:
    # The history of the repository above would show the model every folder beside the one that it was given.
    if repository and repository.index:
        from smolforge.workspace.revision import import_revision

        base = import_revision(repository, "HEAD", snapshots, base, state)
    return history.invent(state / "template", state / "history", snapshots, base)


def _private_paths(root: Path, state: Path, repository: Repository | None) -> list[str]:
    places = [repository.common_dir] if repository else []
    if configured := os.environ.get("SMOLFORGE_HOME"):
        places.append(Path(configured).expanduser().resolve())
        if places[-1] == root:
            raise UsageError(f"SMOLFORGE_HOME is the project's folder, {root}. Set it to another folder.")
    if state.is_relative_to(root) and not any(state.is_relative_to(place) for place in places):
        # The home is the platform's default, or was given in code.
        above = [folder for folder in state.parents if root in folder.parents]
        places.append(next((up for up in above if "smolforge" in up.name), above[0] if above else state))
    return [str(place.relative_to(root)) for place in places if root in place.parents and place.name != ".git"]


def _sample(root: Path) -> str:
    device = root.stat().st_dev
    pending, sizes = [str(root)], list[int]()
    for folder in islice(pending, _SAMPLE):
        try:
            with os.scandir(folder) as listing:
                for entry in islice(listing, _SAMPLE - len(sizes)):
                    status = entry.stat(follow_symlinks=False)
                    if not entry.is_dir(follow_symlinks=False):
                        sizes.append(status.st_size)
                    elif status.st_dev == device:
                        pending.append(entry.path)
        except OSError:
            continue
    return f"{sum(sizes) / MEGABYTE:,.0f} MB in {len(sizes):,} files"
