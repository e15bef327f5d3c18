"""Calls that are aimed at a process, which has to be one that a command started."""

import errno
import os
import time

from ..guest import processes
from .calls import PROCEED, Call
from .kernel import error
from .seccomp import ON_A_PROCESS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Kin:
    def __init__(self, guest: int) -> None:
        self._guest = guest

    def handlers(self) -> "dict[str, Callable[[Call], int]]":
        first = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", *ON_A_PROCESS)
        return {
            **dict.fromkeys(first, lambda call: self._aimed(call, 0)),
            **dict.fromkeys(("setpriority", "ioprio_set"), lambda call: self._aimed(call, 1)),
            "fcntl": lambda call: self._aimed(call, 2),
            # These are asked only so that they stall once the warden stops answering: see `end_everything`.
            **dict.fromkeys(("setsid", "setpgid"), lambda call: PROCEED),
        }

    def _aimed(self, call: Call, index: int) -> int:
        """0 is the caller or its group, and a negative number a group. Every command has a session of its own."""
        target = call.integer(index)
        if target == 0 or self._is_ours(abs(target)):
            return PROCEED
        if target < -1 and target != -os.getpgrp() and any(each.group == -target for each in processes.descendants()):
            return PROCEED
        raise error(errno.ESRCH)

    def _is_ours(self, pid: int) -> bool:
        while pid > 1 and (process := processes.look_up(pid)):
            if (pid := process.parent) == self._guest:
                return True
        return False


def end_everything() -> None:
    """Return only when this process has no descendant left.

    A group is killed in one step, which no fork outruns, and nothing can leave its group while the warden is silent.
    """
    own = os.getpgrp()
    try:
        while True:
            # The dead are reaped afterwards, as they show which groups there are.
            for target in {each.pid if each.group == own else -each.group for each in processes.descendants()}:
                processes.kill(target)
            time.sleep(0.001)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    except ChildProcessError:
        return
