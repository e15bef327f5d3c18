"""Rewrite the table of guarantees in docs/sandbox.md from what the backends declare. With --check, only compare."""

import re
import sys
from pathlib import Path

from smolforge.sandboxes import backends
from smolforge.sandboxes.guarantees import GUARANTEES

PAGE = Path(__file__).parent.parent / "docs/sandbox.md"
TABLE = re.compile(r"(?<=<!-- guarantees -->\n).*(?=<!-- end of guarantees -->)", re.DOTALL)


def table():
    every, notes = backends(), []

    def noted(word, note):
        if note not in notes:
            notes.append(note)
        return f"{word} ({notes.index(note) + 1})"

    def cell(backend, name):
        if name in backend.lacks:
            return "**no**" if backend.name == "none" else noted("**no**", backend.lacks[name])
        return noted("yes", backend.caveats[name]) if name in backend.caveats else "yes"

    rows = [["Guarantee: a command cannot", *(f"`{each.name}`" for each in every)], ["---"] * (len(every) + 1)]
    rows += [[f"`{name}`: {text}", *(cell(each, name) for each in every)] for name, text in GUARANTEES.items()]
    rows.append(["The copy is at the project's path", *("yes" if each.mounts else "no" for each in every)])
    rows.append(["Uses your toolchains", *("yes" if each.host_toolchains else "no" for each in every)])
    rows.append(["Not yet run on", *(each.untested for each in every)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", *(f"{number}. {note}" for number, note in enumerate(notes, 1)), ""])


if __name__ == "__main__":
    old = PAGE.read_text(encoding="utf-8")
    new, found = TABLE.subn(lambda match: table(), old)
    if not found:
        sys.exit(f"{PAGE} has lost the markers around its table.")
    if "--check" not in sys.argv:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit("The table in docs/sandbox.md is out of date. Run scripts/sandbox_table.py.")
