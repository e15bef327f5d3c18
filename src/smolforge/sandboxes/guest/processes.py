"""Finding, weighing and ending the processes that commands have started."""

import os
import time

from .signals import signal

_PAGE = os.sysconf("SC_PAGE_SIZE")


class Process:
    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()
        self.pid = pid
        self.alive = fields[0] != b"Z" or int(fields[17]) > 1  # a leader that has exited may leave threads
        self.parent = int(fields[1])
        self.group = int(fields[2])
        self.session = int(fields[3])
        self.birth = (int(fields[19]), pid)  # clock ticks are coarse, so the pid breaks ties
        self.resident = int(fields[21]) * _PAGE
        self.founder = self  # its oldest ancestor below the guest

    def own_memory(self) -> int:
        """Bytes that no file backs, with shared pages split among their users. Slower than `resident`."""
        try:
            with open(f"/proc/{self.pid}/smaps_rollup", "rb") as file:
                sizes = {line.split()[0]: int(line.split()[1]) for line in file if line.endswith(b"kB\n")}
        except PermissionError:
            return self.resident
        except OSError:
            return 0
        return (sizes.get(b"Pss:", 0) - sizes.get(b"Pss_File:", 0)) * 1024 if sizes else self.resident


def look_up(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return Process(pid, file.read(1024))
    except (OSError, IndexError):
        return None


def descendants() -> list[Process]:
    """Orphans are adopted by the guest, so none is missed. Empty on a system without /proc."""
    children: dict[int, list[Process]] = {}
    for process in filter(None, map(look_up, _pids())):
        children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        for child in children.pop(process.pid, ()):
            child.founder = process.founder
            found.append(child)
    return found


def crowded(limit: int) -> bool:
    """A test that stays quick while a fork bomb takes the processors. Only PID 1 can tell."""
    return os.getpid() == 1 and len(_pids()) - 1 > limit


def end_command(shell: int, earlier_sessions: set[int]) -> None:
    """Kill what an unreaped shell started, daemons included, and spare what earlier commands left running."""
    birth = next((process.birth for process in descendants() if process.pid == shell), None)
    kill(-shell)
    if birth:
        _end_born_since(birth, earlier_sessions)


def end_all(sessions: set[int]) -> None:
    if os.getpid() == 1:
        kill(-1)  # everything in this PID namespace at once, which no fork can outrun
    for session in sessions:
        kill(-session)
    _end_born_since((0, 0), set())


def kill(pid: int, number: int = signal.SIGKILL) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _end_born_since(birth: tuple[int, int], spared_sessions: set[int]) -> None:
    for _ in range(200):
        doomed = [
            process.pid
            for process in descendants()
            if process.alive and process.founder.birth >= birth and process.founder.session not in spared_sessions
        ]
        if not doomed:
            return
        for pid in doomed:
            kill(pid)
        time.sleep(0.005)


def _pids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return []
