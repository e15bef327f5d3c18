"""A project's plans, for the user and for the runs that carry them out."""

from smolforge.plans.custody import adopt, news, take_up
from smolforge.plans.library import ClashError, all_plans, change, create, get, prune, prune_steps, remove, save

__all__ = [
    "ClashError",
    "adopt",
    "all_plans",
    "change",
    "create",
    "get",
    "news",
    "prune",
    "prune_steps",
    "remove",
    "save",
    "take_up",
]
