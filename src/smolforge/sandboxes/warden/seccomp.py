"""The system-call filter: what is refused outright, and what goes to the warden."""

import ctypes
import errno
import os
import struct

from . import kernel, landlock

ALLOW, ASK = 0x7FFF0000, 0x7FC00000
REFUSE = 0x00050000  # plus an errno
_DENIED, _ABSENT = REFUSE | errno.EPERM, REFUSE | errno.ENOSYS

Test = tuple[int, int, int]  # which argument, a mask for its low half, and what that must leave
Rule = tuple[int, list[Test]]  # an action, taken if every test passes

_ALL = 0xFFFFFFFF
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NEW_LISTENER, _UNINTERRUPTED = 1 << 3, 1 << 5
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _KIND = 1, 5, 0xF
_FAST_OPEN = 0x20000000
_NEW_USER = 0x10000000  # without capabilities, every other namespace needs this one first
_SET_OWNER, _SET_OWNER_EX = 8, 15
_SIGURG = 23
OPEN_TERMINAL = 0x5441  # TIOCGPTPEER
_IOCTLS = (
    *(0x5412, 0x541C),  # TIOCSTI and TIOCLINUX type into a terminal
    *(0x8901, 0x8902),  # FIOSETOWN and SIOCSPGRP aim SIGIO at a process
    *(0x40086602, 0x401C5820, 0x40087602, 0x40086604),  # a file's flags, attributes and generation
    *(0x40806685, 0x800C6613),  # verity and encryption, which a read-only descriptor can switch on
)
_SOCKET_OPTIONS = (
    *((0, 4), (41, 5), (41, 6), (41, 57)),  # source routes
    *((1, 25), (1, 62)),  # binding to an interface
    (6, 30),  # putting off a connection until after it was checked
)
# Programs expect some kernels to lack these, and do without.
_MISSING = """io_uring_setup io_uring_enter io_uring_register clone3 openat2 pidfd_send_signal pidfd_getfd userfaultfd
add_key request_key keyctl shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open
mq_unlink bpf perf_event_open fanotify_init syslog setns"""
_ATTRIBUTES = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
_ASKED = """creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat chmod fchmod fchmodat
fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat bind listen connect kill tkill tgkill
rt_sigqueueinfo rt_tgsigqueueinfo setsid setpgid"""
ON_A_PROCESS = ("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler")


def policy(abi: int) -> dict[str, list[Rule]]:
    """For each call the first rule that applies decides. A call that meets none is allowed."""
    rules: dict[str, list[Rule]] = {name: [(_ABSENT, [])] for name in _MISSING.split()}
    rules |= {name: [(REFUSE | errno.EOPNOTSUPP, [])] for name in _ATTRIBUTES.split()}
    rules |= {name: [(ASK, [])] for name in _ASKED.split()}
    rules |= {name: [(ALLOW, [_is(0, 0)]), (ASK, [])] for name in ON_A_PROCESS}
    rules |= {name: [(_DENIED, [_has(0, _NEW_USER)])] for name in ("clone", "unshare")}
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules[name] = [(REFUSE | errno.EOPNOTSUPP, [_has(flags, _FAST_OPEN)])]
    for name, one_process in (("setpriority", 0), ("ioprio_set", 1)):
        rules[name] = [(ASK, [_is(0, one_process)]), (_DENIED, [])]
    for name, flags in (("open", 1), ("openat", 2)):
        # Old Landlock lets a file be emptied by opening it for reading, or for neither reading nor writing.
        emptying = [(flags, os.O_TRUNC | 3, os.O_TRUNC | mode) for mode in (0, 3) if abi < landlock.TRUNCATION]
        rules[name] = [(REFUSE | errno.EACCES, [test]) for test in emptying]
        unfollowed = (flags, os.O_NOFOLLOW | os.O_DIRECTORY | os.O_PATH, os.O_NOFOLLOW)
        rules[name] += [(ASK, [_has(flags, os.O_CREAT)]), (ASK, [unfollowed])]
    if abi < landlock.TRUNCATION:
        rules["truncate"] = [(ASK, [])]
    if abi >= landlock.SCOPES:  # Go sends itself this one all the time
        rules["tgkill"].insert(0, (ALLOW, [_is(2, _SIGURG)]))
    # A datagram names its address in memory, where a filter cannot look. So there are only streams.
    local = [[_is(0, _UNIX), (1, _KIND, kind)] for kind in (_STREAM, _SEQPACKET)]
    tcp = [[_is(0, family), (1, _KIND, _STREAM), _is(2, number)] for family in (_INET, _INET6) for number in (0, 6)]
    interfaces = [_is(0, _NETLINK), _is(2, 0)]
    rules["socket"] = [*((ASK, tests) for tests in (*local, *tcp)), (ALLOW, interfaces), (REFUSE | errno.EACCES, [])]
    rules["socketpair"] = [*((ALLOW, tests) for tests in local), (REFUSE | errno.EACCES, [])]
    rules["setsockopt"] = [(_DENIED, [_is(1, level), _is(2, option)]) for level, option in _SOCKET_OPTIONS]
    rules["ioctl"] = [(ASK, [_is(1, OPEN_TERMINAL)]), *((_DENIED, [_is(1, request)]) for request in _IOCTLS)]
    rules["fcntl"] = [(ASK, [_is(1, _SET_OWNER)]), (_DENIED, [_is(1, _SET_OWNER_EX)])]
    rules["seccomp"] = [(_DENIED, [_has(1, _NEW_LISTENER)])]
    return rules


def program(rules: dict[str, list[Rule]], machine: str) -> bytes:
    """Classic BPF. Calls in another architecture's convention, such as 32-bit ones, are refused."""
    numbers = kernel.numbers(machine)
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, kernel.MACHINES[machine][0]), (_RETURN, 0, 0, _ABSENT)]
    code += [(_LOAD, 0, 0, 0), (_IF_ABOVE, 0, 1, kernel.NEWEST), (_RETURN, 0, 0, _ABSENT)]
    for name in sorted(rules.keys() & numbers.keys(), key=numbers.__getitem__):
        block = []
        for action, tests in (*rules[name], (ALLOW, [])):
            for left, (argument, mask, value) in zip(range(len(tests) - 1, -1, -1), tests, strict=True):
                block += [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask), (_IF_EQUAL, 0, 3 * left + 1, value)]
            block.append((_RETURN, 0, 0, action))
        code += [(_IF_EQUAL, 0, len(block), numbers[name]), *block]
    return b"".join(struct.pack("HBBI", *step) for step in (*code, (_RETURN, 0, 0, ALLOW)))


def install(abi: int) -> int:
    """Filter this process and its descendants. Returns the descriptor on which their questions arrive."""
    code = program(policy(abi), kernel.MACHINE)
    held = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    try:
        return kernel.syscall("seccomp", 1, _NEW_LISTENER | _UNINTERRUPTED, header)
    except OSError:  # before Linux 5.19
        return kernel.syscall("seccomp", 1, _NEW_LISTENER, header)


def _is(argument: int, value: int) -> Test:
    return argument, _ALL, value


def _has(argument: int, bits: int) -> Test:
    return argument, bits, bits
