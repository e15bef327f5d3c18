"""The records that a run is made of. Stored runs hold these as JSON: add fields with defaults, rename nothing."""

from smolforge.events.kinds import *  # noqa: F403
from smolforge.events.orders import *  # noqa: F403
from smolforge.events.queries import *  # noqa: F403
from smolforge.events.records import *  # noqa: F403
