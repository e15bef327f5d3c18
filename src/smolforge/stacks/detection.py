"""Decide which stack a project is of."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from smolforge.events import Stack
from smolforge.seams import Files
from smolforge.stacks import javascript, python
from smolforge.stacks.builtin import GO, NODE, PYTHON, RUST
from smolforge.stacks.project import Project, table
from smolforge.text import matcher

_CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|rs|go|rb|java|kt|scala|cs|php|swift|c|cc|cpp|exs?|hs|lua|p[lm]|dart|zig)$")
_SURELY_VALID = re.compile(r"/?[\w.*-]+(?:/[\w.*-]+)*/?")
_NOT_THE_PRODUCT = re.compile(r"(?:^|/)(?:\..*|docs?|examples?|samples?|tests?|testdata|fixtures|benchmarks?)/")


class _Candidate(Struct, frozen=True):
    stack: Stack
    tested: bool
    at_root: bool
    sources: int


def detect(files: Files, custom: Sequence[Stack] = ()) -> Stack | None:
    """The project's stack, with its own check and test patterns. Of several, the largest one with tests leads."""
    for stack in custom:
        if any(map(matcher(stack.markers), files.paths)):
            return stack
    root = Project(files)
    found = [candidate for base, fit in _FITTERS if (candidate := _candidate(files, root, base, fit))]
    if not found:
        return None
    found.sort(key=lambda each: (each.at_root and each.sources > 0, each.tested, each.sources))
    stacks = [candidate.stack for candidate in found]
    # The other languages' code and tests are still code and tests, whichever check the user names.
    return replace(
        stacks[-1],
        sources=_merged(stack.sources for stack in stacks),
        tests=_merged(stack.tests for stack in stacks),
        setup=_merged(stack.setup for stack in stacks),
    )


def _candidate(files: Files, root: Project, base: Stack, fit: Callable[[Project], Stack]) -> _Candidate | None:
    folder = _home(root, base)
    if folder is None:
        return None
    project = Project(files, folder) if folder else root
    stack = fit(project)
    if folder:
        stack = replace(stack, check=f"cd {shlex.quote('./' + folder.rstrip('/'))} && {stack.check}")
    sources = _sources(project, base)
    likeliest = sorted(sources, key=lambda path: "test" not in path and "spec" not in path)  # matching is slow
    tested = any(map(matcher(_merged([stack.tests])), (folder + path for path in likeliest)))
    if base is RUST and not tested:
        tested = any("#[test]" in project.text(path) for path in sources)
    return _Candidate(stack, tested, not folder, len(sources))


def _home(root: Project, stack: Stack) -> str | None:
    """The folder that holds the stack's outermost manifest."""
    marked = (path for path in root.paths if path.count("/") <= 2 and not _NOT_THE_PRODUCT.search(path))
    folders = {path[: path.rfind("/") + 1] for path in filter(matcher(stack.markers), marked)}
    if "" in folders:
        return ""
    if not folders and stack is not PYTHON:
        return None
    sources = _sources(root, stack)
    if stack is PYTHON:
        loose = [path for path in sources if not path.startswith(tuple(folders))]
        if loose and 2 * len(loose) >= sum(1 for path in root.paths if _CODE.search(path)):
            return ""
    sizes = {folder: sum(path.startswith(folder) for path in sources) for folder in sorted(folders)}
    return min((folder for folder in sizes if sizes[folder]), key=lambda f: (f.count("/"), -sizes[f]), default=None)


def _sources(project: Project, stack: Stack) -> list[str]:
    extensions = tuple(glob.removeprefix("*") for glob in stack.sources)
    return [path for path in project.paths if path.endswith(extensions)]


def _merged(groups: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Patterns from a project's configuration may be malformed. Exceptions go last, where they take effect."""
    globs = dict.fromkeys(glob for group in groups for glob in group)
    return tuple(sorted(filter(_valid, globs), key=lambda glob: glob.startswith("!")))


def _valid(glob: str) -> bool:
    if _SURELY_VALID.fullmatch(glob):
        return True
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([glob])
    except (ValueError, re.error):
        return False
    return True


def _fit_rust(project: Project) -> Stack:
    manifest = table(project.toml("Cargo.toml"))
    targets = manifest.get("test")
    paths = [table(target).get("path") for target in targets] if isinstance(targets, list) else []
    # Beside a root package, plain `cargo test` leaves the workspace's other members out.
    partial = "package" in manifest and table(manifest, "workspace").get("members")
    return replace(
        RUST,
        check="cargo test --workspace" if partial else RUST.check,
        tests=(*RUST.tests, *(project.literal(path) for path in paths if isinstance(path, str) and path)),
    )


def _fit_go(project: Project) -> Stack:
    # `./...` stops at a module's edge, so a workspace needs a pattern for each module.
    work = re.sub(r"//.*", "", project.text("go.work"))
    used = re.findall(r'^[ \t]*(?:use[ \t(]+)?"?(\.|\./[^\s")]*)"?[ \t)]*$', work, re.M)
    patterns = ["./" + posixpath.normpath(f"{folder}/...") for folder in used]
    return replace(GO, check=shlex.join(["go", "test", *patterns])) if patterns else GO


_FITTERS = (PYTHON, python.fit), (NODE, javascript.fit), (RUST, _fit_rust), (GO, _fit_go)
