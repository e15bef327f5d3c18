"""The quick way of matching plain globs agrees with pathspec."""

import random

from pathspec import GitIgnoreSpec

from smolforge.text import matcher


def test_plain_globs_match_as_in_pathspec():
    pick = random.Random(0)

    def path(letters):
        names = ("".join(pick.choices(letters, k=pick.randint(1, 2))) for _ in range(pick.randint(1, 3)))
        return "/".join(name for name in names if name.strip(".")) or "a"

    matched = 0
    for _ in range(500):
        starts = pick.choices(("", "/", "**/"), k=pick.randint(1, 2))
        globs = tuple(start + path("ab.*") + pick.choice(("", "/")) for start in starts)
        expected = GitIgnoreSpec.from_lines(globs).match_file
        for name in (path("ab.") for _ in range(20)):
            assert matcher(globs)(name) == expected(name), (globs, name)
            matched += expected(name)
    assert matched > 500
