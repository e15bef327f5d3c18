"""Taking changes into the copy from a machine that is not trusted to keep to any rule."""

from smolforge.sandboxes.hosted.remote.tree import (
    BLOCK,
    FILE,
    FOLDER,
    GONE,
    LEFT,
    LINK,
    PART,
    Change,
    Tree,
    can_travel,
    cost,
)

_MOST_NAMED = 5


class Intake:
    """One round of changes, after which the tree costs at most `ceiling`, or no more than it did."""

    def __init__(self, tree: Tree, ceiling: int) -> None:
        size = sum(map(cost, tree.known.values()))
        self.room = ceiling - size
        self.left: list[str] = []  # the first few that did not fit
        self._tree = tree
        self._traffic = 3 * max(ceiling, size)  # enough to delete everything, write it anew, and name what is left

    def take(self, change: Change) -> None:
        """Raises ValueError for what the relay would never send, and OSError."""
        kind, path, _, data = change
        tree = self._tree
        self._traffic -= max(len(data), 64 if kind == LEFT else BLOCK)
        if self._traffic < 0:
            raise ValueError("more changes than the disk limit allows")
        if kind == LEFT:
            self.left += [path[:200]] * (len(self.left) < _MOST_NAMED)
            return
        above, old = path.rpartition("/")[0], tree.known.get(path)
        is_placed = not above or (above in tree.known and tree.known[above].kind == FOLDER)
        if not is_placed or path.startswith("/") or tree.is_apart(path) or not can_travel(path):
            raise ValueError(f"a change to {path[:200]!r}, which is not part of the copy")
        if kind not in (FOLDER, LINK, FILE, PART, GONE) or (kind == LINK and len(data) > BLOCK):
            raise ValueError("a change of an unknown kind")
        size = tree.drafted(path) + len(data) if kind in (FILE, PART) else 0
        if kind != GONE and max(size, BLOCK) - cost(old) > max(self.room, 0):
            raise ValueError("more files than the disk limit allows")
        tree.apply(change)
        self.room -= cost(tree.known.get(path)) - cost(old)
