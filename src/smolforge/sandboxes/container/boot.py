"""PID 1 of a container until it becomes the guest, whose source comes on standard input so that nothing is mounted.

It has to parse on an old Python, in order to say that it is too old.
"""

import os
import sys

# Each pair is cgroup v2, then v1.
_CAPS = (("memory.max", "memory/memory.limit_in_bytes"), ("pids.max", "pids/pids.max"))


def _take(count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(0, count - len(data)) or os._exit(0)
    return data


def _cap(names: "tuple[str, str]") -> str:
    for name in names:
        if os.access("/sys/fs/cgroup/" + name, os.R_OK):
            with open("/sys/fs/cgroup/" + name) as file:
                return file.read().strip()
    return ""


class _Importer:
    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        module_spec = type(os.__spec__)
        return module_spec(name, self, is_package="." not in name) if name in self._sources else None  # type: ignore

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        exec(self._sources[vars(module)["__name__"]], vars(module))


def _main() -> None:
    if sys.hexversion < 0x030A0000:
        sys.exit("its python3 is " + sys.version.split()[0])
    shell = next((path for path in ("/bin/bash", "/bin/sh") if os.access(path, os.X_OK)), "")
    if not shell:
        sys.exit("it has no /bin/sh")
    sources = (text.partition("\n") for text in _take(int(_take(10))).decode().split("\0"))
    sys.meta_path.insert(0, _Importer({name: text for name, _, text in sources}))  # type: ignore
    main = __import__("guest.main").main
    main.REPLIES = 1
    # At the cap on memory the kernel must pick a command, so each of those volunteers and the guest does not.
    main.harden.volunteer_for_oom_kill = lambda: None
    guest = main.Guest()
    os.write(1, main.wire.pack(0, shell, *map(_cap, _CAPS)))
    guest.serve()
    os._exit(0)


if __name__ == "__main__":
    _main()
