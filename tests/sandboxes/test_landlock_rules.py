"""Landlock's decisions as pure functions: the system-call filter on both architectures, and the address rules."""

import errno
import platform
import re
import struct
from ipaddress import ip_address
from pathlib import Path

import pytest

from smolforge.sandboxes.warden import kernel, loopback, seccomp
from smolforge.sandboxes.warden.seccomp import ALLOW, ASK, REFUSE

ABSENT, DENIED = REFUSE | errno.ENOSYS, REFUSE | errno.EPERM
HEADERS = {"x86_64": "/usr/include/x86_64-linux-gnu/asm/unistd_64.h", "aarch64": "/usr/include/asm-generic/unistd.h"}
pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="the constants are Linux's")


def verdict(machine, number, *arguments, architecture=None):
    """Run the filter as the kernel would."""
    data = struct.pack("IIQ6Q", number, architecture or kernel.MACHINES[machine][0], 0, *(*arguments, *[0] * 6)[:6])
    steps, at, value = list(struct.iter_unpack("HBBI", seccomp.program(seccomp.policy(1), machine))), 0, 0
    while (step := steps[at])[0] != 0x06:
        code, yes, no, constant = step
        if code == 0x20:
            (value,) = struct.unpack_from("I", data, constant)
        elif code == 0x54:
            value &= constant
        else:
            at += yes if {0x15: value == constant, 0x25: value > constant}[code] else no
        at += 1
    return step[3]


@pytest.mark.parametrize("machine", kernel.MACHINES)
def test_the_filter(machine):
    numbers = kernel.numbers(machine)
    for call, expected in [
        (("io_uring_setup",), ABSENT),
        (("keyctl",), ABSENT),
        (("shmget",), ABSENT),
        (("clone", 0x10000011), DENIED),
        (("clone", 0x11), ALLOW),
        (("ioctl", 0, 0x5412), DENIED),
        (("ioctl", 0, 0x5412 | 1 << 32), DENIED),
        (("ioctl", 0, 0x5401), ALLOW),
        (("socket", 2, 1 | 0x80000, 6), ASK),
        (("socket", 2, 1, 262), REFUSE | errno.EACCES),
        (("socket", 2, 2), REFUSE | errno.EACCES),
        (("socket", 40, 1), REFUSE | errno.EACCES),
        (("socketpair", 1, 1), ALLOW),
        (("setsockopt", 3, 0, 4), DENIED),
        (("setsockopt", 3, 1, 4), ALLOW),
        (("sendmmsg", 3, 0, 1, 0x20000000), REFUSE | errno.EOPNOTSUPP),
        (("prlimit64", 0), ALLOW),
        (("prlimit64", 7), ASK),
        (("setpriority", 2), DENIED),
        (("openat", 0, 0, 0o1000), REFUSE | errno.EACCES),
        (("openat", 0, 0, 0), ALLOW),
        (("seccomp", 1, 8), DENIED),
    ]:
        assert verdict(machine, numbers[call[0]], *call[1:]) == expected, call
    assert verdict(machine, numbers["prctl"]) == ALLOW
    assert verdict(machine, numbers["prctl"], architecture=0x40000003) == ABSENT
    assert verdict(machine, numbers["connect"] | 1 << 30) == verdict(machine, 463) == ABSENT


def test_every_rule_names_a_known_call():
    assert seccomp.policy(1).keys() <= kernel.numbers("x86_64").keys()


@pytest.mark.parametrize("machine", kernel.MACHINES)
def test_the_numbers_match_the_kernels_headers(machine):
    if not (header := Path(HEADERS[machine])).exists():
        pytest.skip("the headers are not installed")
    found = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    known = {"fchmodat2": 452} | {name: int(number) for name, number in found}
    assert kernel.numbers(machine) == {name: known[name] for name in kernel.numbers("x86_64") if name in known}


def packed(text):
    return text and loopback.plain(ip_address(text).packed)


@pytest.mark.parametrize(
    ("asked", "listeners", "reached"),
    [
        ("127.0.0.1", [("127.0.0.1", 80, 1)], "127.0.0.1"),
        ("::ffff:127.0.0.1", [("127.0.0.1", 80, 1)], "127.0.0.1"),
        ("0.0.0.0", [("127.0.0.1", 80, 1)], "127.0.0.1"),
        ("::1", [("127.0.0.1", 80, 1)], "127.0.0.1"),
        ("::1", [("127.0.0.1", 80, 1), ("::1", 80, 1)], "::1"),
        ("127.0.0.1", [("::1", 80, 1)], None),
        ("127.0.0.1", [("127.0.0.1", 81, 1)], None),
        ("127.0.0.1", [("127.0.0.1", 80, 2)], None),
        ("127.0.0.1", [("127.0.0.1", 80, 1), ("0.0.0.0", 80, 2)], None),
        ("127.0.0.11", [("127.0.0.1", 80, 1)], None),
        ("192.0.2.1", [("127.0.0.1", 80, 1)], None),
        ("2001:db8::1", [("::1", 80, 1)], None),
    ],
)
def test_where_a_connection_goes(asked, listeners, reached):
    listeners = [(packed(address), port, inode) for address, port, inode in listeners]
    assert loopback.destination(packed(asked), 80, listeners, {1}) == packed(reached)


@pytest.mark.parametrize(
    ("asked", "only_v6", "bound"),
    [("0.0.0.0", False, "127.0.0.1"), ("::", False, "127.0.0.1"), ("::", True, "::1"), ("192.0.2.1", False, None)],
)
def test_what_a_server_is_bound_to(asked, only_v6, bound):
    assert loopback.bound_to(packed(asked), only_v6) == packed(bound)


@pytest.mark.parametrize("raw", [b"", b"\2\0\0\x50", b"\x0a\0" + bytes(14), bytes(28)])
def test_a_short_or_foreign_address_is_none(raw):
    assert loopback.parse(raw) is None
