"""A run that makes some calls, and what came of them."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from projects import solve

from smolforge.events import Equipped, Notice, ToolFinished

REPOSITORY = Path(__file__).parents[1]


@dataclass
class Used:
    result: object
    requests: list
    events: list

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def outputs(self):
        return [event.output for event in self.of(ToolFinished)]

    @property
    def notices(self):
        return "\n".join(event.text for event in self.of(Notice))

    @property
    def equipped(self):
        return self.of(Equipped)[-1]


def use(root, *steps, **options):
    events = []
    return Used(*solve(root, [*steps, "Done."], on_event=events.append, **{"no_check": True, **options}), events)


def server(name, *command, **fields):
    """An [mcp.NAME] table. Fields are TOML already."""
    words = list(map(str, command))
    fields = {"command": json.dumps(words[0]), "args": json.dumps(words[1:]), **fields} if words else fields
    return f"[mcp.{name}]\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())


def ends(pid):
    for _ in range(600):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False
