"""For backends that bring their own toolchains: which image a run uses, and the layers that are added to it."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from smolforge.environments.cache import Cache
from smolforge.environments.images.defaults import usual_image
from smolforge.environments.images.survey import Surveyor
from smolforge.environments.installer import explain, listing
from smolforge.environments.records import InstallError, Survey
from smolforge.environments.registry import hosts_of
from smolforge.events import Event, ImageChosen, Notice, Progress, Settings, SetUp, Stack, every
from smolforge.seams import Emit, Files, Images, LayerSpec, Limits, OpenSandbox, SandboxError
from smolforge.text import shorten

MAX_STEPS = 40  # engines stack at most about 125 layers, the image's own included
MAX_COMMAND_CHARS = 20_000
MAX_PACKAGES = 200
_SECONDS = 1800
# To apt, a name that ends in a hyphen is one to remove.
_PACKAGE = re.compile(r"[A-Za-z0-9]([\w+.-]{0,200}[\w+])?(=\w([\w+.:~-]{0,100}\w)?)?", re.ASCII)
_INSTALLERS = {
    "apt-get": "export DEBIAN_FRONTEND=noninteractive; apt-get -qq -o APT::Update::Error-Mode=any update && "
    "apt-get -qq -y -o APT::Cmd::Pattern-Only=true --no-install-recommends --no-remove install {} && apt-get clean",
    "apk": "apk add --no-cache {}",
    "dnf": "dnf -q -y install {} && dnf -q clean all",
}


class Layers:
    """The image is a function of the settings and the log, so every sandbox of a run gets the same one.

    From the bottom: the base, the user's commands, the model's packages, the model's commands. So the image without
    the commands that nobody has vouched for is always at hand, as a lower layer of the whole.
    """

    def __init__(
        self,
        images: Images,
        open_sandbox: OpenSandbox,
        settings: Settings,
        limits: Limits,
        home: Path,
        base: Files,
        history: Callable[[], Sequence[Event]],
        emit: Emit,
    ) -> None:
        self._images = images
        self._surveyor = Surveyor(Cache(home.absolute() / "environments", emit, _SECONDS), open_sandbox)
        self._settings, self._limits, self._base = settings, limits, base
        self._history, self._emit = history, emit
        self._usual: dict[str, str] = {}
        self._bases: dict[str, str] = {}
        self._built: dict[tuple[str, str], str] = {}
        self._is_wary = False
        self.reached: set[str] = set()
        self.refused: set[str] = set()

    @property
    def steps(self) -> list[SetUp]:
        """What the model has added."""
        return list(dict.fromkeys(every(self._history(), SetUp)))

    @property
    def unvetted(self) -> list[str]:
        """The model's commands that the user has not named as their own."""
        return [step.command for step in self.steps if step.command and step.command not in self._settings.setup]

    def name(self, stack: Stack | None) -> str:
        if self._settings.image:
            return self._settings.image
        if (kind := stack.name if stack else "") not in self._usual:
            self._usual[kind] = self._images.default(usual_image(kind, self._base))
        return self._usual[kind]

    def image(self, stack: Stack | None) -> str:
        """What sandboxes run on. Raises SandboxError."""
        return self._standing(stack, vetted=self._is_wary)

    def survey(self, stack: Stack | None) -> Survey:
        """Of the image that installs run on. They hold the user's registry logins, so it is the vetted one."""
        return self._surveyor.survey(self._standing(stack, vetted=True))

    @contextmanager
    def vetted_only(self) -> Iterator[None]:
        self._is_wary = True
        try:
            yield
        finally:
            self._is_wary = False

    def pin(self, stack: Stack | None) -> None:
        """Record the base, since its name may stand for another by the time that the run is resumed."""
        name = self.name(stack)
        if (chosen := ImageChosen(name, self._resolve(name))) != self._pinned(name):
            self._emit(chosen)

    def add(self, stack: Stack | None, packages: Sequence[str], command: str) -> None:
        """Build the layers, and record them only if the image still works. Raises InstallError."""
        new = [step for step in _steps(packages, command) if step not in self.steps]
        if len(self.steps) + len(new) > MAX_STEPS:
            raise InstallError(f"A run takes at most {MAX_STEPS} set-up steps. Go on with what is installed.")
        image = self._stacked(stack, [*self.steps, *new], vetted=False)
        try:
            self._surveyor.survey(image)
        except SandboxError as error:
            raise InstallError(f"That set-up was dropped, as no sandbox starts after it. {error}") from error
        for step in new:
            self._emit(step)

    def _standing(self, stack: Stack | None, *, vetted: bool) -> str:
        try:
            return self._stacked(stack, self.steps, vetted=vetted)
        except InstallError as error:
            raise SandboxError(f"The image cannot be set up. {error}") from error

    def _stacked(self, stack: Stack | None, steps: Sequence[SetUp], *, vetted: bool) -> str:
        base = image = self._resolve(self.name(stack))
        own = [SetUp(command=command) for command in dict.fromkeys(self._settings.setup)]
        for step in (*(s for s in own if s not in steps), *sorted(steps, key=lambda step: not step.packages)):
            if vetted and step.command and step not in own:
                break
            image = self._extend(base, image, step)
        return image

    def _pinned(self, name: str) -> ImageChosen | None:
        return next((event for event in reversed(every(self._history(), ImageChosen)) if event.name == name), None)

    def _resolve(self, name: str) -> str:
        if name not in self._bases:
            pinned = self._pinned(name)
            self._bases[name] = self._images.resolve(name, pinned.image if pinned else "")
            if pinned and pinned.image != self._bases[name]:
                self._emit(Notice(f"The image that this run began on is gone, so it goes on with today's {name}."))
        return self._bases[name]

    def _extend(self, base: str, image: str, step: SetUp) -> str:
        found = self._surveyor.survey(base)
        command = step.command or _installing(step.packages, found)
        if (image, command) not in self._built:
            what = listing(list(step.packages)) or f"what `{shorten(' '.join(command.split()), 80)}` sets up"
            self._emit(Progress(f"Installing {what}"))
            hosts = tuple(dict.fromkeys((*hosts_of(found.sources), *self._settings.allow_host)))
            layer = self._images.extend(LayerSpec(image, command, hosts, self._limits, _SECONDS))
            self.reached.update(layer.hosts_reached)
            self.refused.update(layer.hosts_refused)
            if layer.outcome and not layer.image:
                outcome = replace(layer.outcome, output=layer.outcome.output.replace("\r", ""))
                raise InstallError(explain(what, outcome, layer.hosts_refused, is_host=False))
            self._built[image, command] = layer.image
        return self._built[image, command]


def _steps(packages: Sequence[str], command: str) -> list[SetUp]:
    names, command = tuple(sorted({package.strip() for package in packages})), command.strip()
    if len(names) > MAX_PACKAGES or len(command) > MAX_COMMAND_CHARS:
        raise InstallError(f"A step takes {MAX_PACKAGES} packages and {MAX_COMMAND_CHARS:,} characters at most.")
    for name in names:
        if not _PACKAGE.fullmatch(name):
            raise InstallError(f"`{shorten(name, 80)}` is not a package. Give a name such as `libpq-dev`.")
    # The user must be able to read all of a command before accepting it.
    if not re.sub(r"[\n\t]", "", command).isprintable():
        raise InstallError("The command holds a control character. Write it as an escape for printf.")
    if not (names or command):
        raise InstallError("Name at least one package, or give a command.")
    return [SetUp(packages=names)] * bool(names) + [SetUp(command=command)] * bool(command)


def _installing(packages: Sequence[str], found: Survey) -> str:
    for program, command in _INSTALLERS.items():
        if program in found.programs:
            return command.format(shlex.join(packages))
    raise InstallError(f"The image has none of {', '.join(_INSTALLERS)}. Use a command instead.")
