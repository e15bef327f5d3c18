"""Asks an image which programs, packages and mirrors it has, once for each image."""

import shlex
from contextlib import closing
from pathlib import Path

import msgspec

from smolforge.environments.cache import Cache, key
from smolforge.environments.records import Survey
from smolforge.seams import OpenSandbox, SandboxError, SandboxSpec
from smolforge.text import shorten

_ROOT = Path("/tmp/survey")


class Surveyor:
    def __init__(self, cache: Cache, open_sandbox: OpenSandbox) -> None:
        self._cache = cache
        self._open_sandbox = open_sandbox
        self._known: dict[str, Survey] = {}

    def survey(self, image: str) -> Survey:
        """Raises SandboxError if no sandbox works on that image."""
        if image not in self._known:
            probe = Path(__file__).with_name("probe.py").read_text()
            folder = self._cache.ensure(key("survey", image, probe), lambda new: self._ask(image, probe, new))
            self._known[image] = msgspec.json.decode((folder / "survey.json").read_bytes(), type=Survey)
        return self._known[image]

    def _ask(self, image: str, probe: str, folder: Path) -> None:
        with (
            self._cache.temporary() as empty,
            closing(self._open_sandbox(SandboxSpec(empty, _ROOT, image=image))) as box,
        ):
            outcome = box.run(f"python3 -I -c {shlex.quote(probe)}", 60, keep=1 << 22)
        try:
            found = msgspec.json.decode(outcome.output.rstrip().rpartition("\n")[2], type=Survey)
        except msgspec.DecodeError:
            said = shorten(outcome.output.strip(), 400)
            raise SandboxError(f"The image has no working python3 on its PATH: {said}. Name one that has.") from None
        (folder / "survey.json").write_bytes(msgspec.json.encode(msgspec.structs.replace(found, image=image)))
