"""System calls by name, for those that Python does not wrap."""

import ctypes
import os

# The value that seccomp reports for each architecture, and its column below.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
NEWEST = 456  # later calls are refused unseen
_TABLE = """
add_key 248 217, bind 49 200, bpf 321 280, capset 126 91, chmod 90 -, chown 92 -, clone 56 220, clone3 435 435,
connect 42 203, creat 85 -, fanotify_init 300 262, fchmod 91 52, fchmodat 268 53, fchmodat2 452 452, fchown 93 55,
fchownat 260 54, fcntl 72 25, fremovexattr 199 16, fsetxattr 190 7, futimesat 261 -, io_uring_enter 426 426,
io_uring_register 427 427, io_uring_setup 425 425, ioctl 16 29, ioprio_set 251 30, keyctl 250 219, kill 62 129,
landlock_add_rule 445 445, landlock_create_ruleset 444 444, landlock_restrict_self 446 446, lchown 94 -, link 86 -,
linkat 265 37, listen 50 201, lremovexattr 198 15, lsetxattr 189 6, mkdir 83 -, mkdirat 258 34, mq_open 240 180,
mq_unlink 241 181, msgctl 71 187, msgget 68 186, msgrcv 70 188, msgsnd 69 189, open 2 -, openat 257 56,
openat2 437 437, perf_event_open 298 241, pidfd_getfd 438 438, pidfd_send_signal 424 424, prctl 157 167,
prlimit64 302 261, removexattr 197 14, rename 82 -, renameat 264 38, renameat2 316 276, request_key 249 218,
rmdir 84 -, rt_sigqueueinfo 129 138, rt_tgsigqueueinfo 297 240, sched_setaffinity 203 122, sched_setattr 314 274,
sched_setparam 142 118, sched_setscheduler 144 119, seccomp 317 277, semctl 66 191, semget 64 190, semop 65 193,
semtimedop 220 192, sendmmsg 307 269, sendmsg 46 211, sendto 44 206, setns 308 268, setpgid 109 154,
setpriority 141 140, setsid 112 157, setsockopt 54 208, setxattr 188 5, shmat 30 196, shmctl 31 195, shmget 29 194,
socket 41 198, socketpair 53 199, syslog 103 116, tgkill 234 131, tkill 200 130, truncate 76 45, unlink 87 -,
unlinkat 263 35, unshare 272 97, userfaultfd 323 282, utime 132 -, utimensat 280 88, utimes 235 -
"""


def numbers(machine: str) -> dict[str, int]:
    column = 1 + MACHINES[machine][1]
    return {row[0]: int(row[column]) for row in map(str.split, _TABLE.split(",")) if row[column] != "-"}


MACHINE = os.uname().machine
NUMBERS = numbers(MACHINE) if MACHINE in MACHINES else {}
_libc = ctypes.CDLL(None, use_errno=True)


def syscall(name: str, *arguments: int | bytes | None) -> int:
    """Bytes are passed by address, and must only be read. Raises OSError."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in (NUMBERS[name], *arguments)]
    if (result := int(_libc.syscall(*words))) < 0:
        raise error(ctypes.get_errno())
    return result


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def drop_privileges() -> None:
    """For good: root keeps its user id, but regains no capability by starting a program."""
    syscall("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    syscall("capset", (0x20080522).to_bytes(8, "little"), bytes(24))  # version 3, this process, every set empty
