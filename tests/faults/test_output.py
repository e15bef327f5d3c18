"""Output that nobody reads, or that cannot be written."""

import fcntl
import os
import subprocess

import pytest
from faults.support import AFTER, COMMAND, cli, files, model, stored
from model_server import ModelServer, call

import smolforge


def into(outlet, *arguments, stream=1):
    """The command, with one of its streams lost in this way."""
    if outlet != "pipe":
        return cli(*arguments, prefix=["sh", "-c", f'exec "$@" {stream}>{outlet}', "sh"])
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        return cli(*arguments, **{"stdout" if stream == 1 else "stderr": pipe})


@pytest.mark.parametrize("command", ["diff", "export", "list --all", "--help"])
def test_lost_output_is_an_error_unless_its_reader_has_left(run, command):
    assert into("pipe", *command.split())[::2] == (0, "")
    for outlet, cause in (("/dev/full", "No space left on device"), ("&-", "Bad file descriptor")):
        status, _, err = into(outlet, *command.split())
        assert status == 2 and f"Cannot write to standard output: {cause}" in err


@pytest.mark.parametrize("command", ["diff", "export"])
def test_head_takes_the_first_line_of_long_output(project, command):
    stored(project, {"long.txt": "a line\n" * 50_000})
    status, out, err = cli(command, prefix=["bash", "-c", 'set -o pipefail; "$@" | head -n 1', "bash"])
    assert (status, out.count("\n"), err) == (0, 1, "")


def test_a_slow_reader_of_a_non_blocking_pipe_gets_everything(project):
    run, (reader, writer) = stored(project, {"long.txt": "a line\n" * 50_000}), os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETFL, os.O_NONBLOCK)
    with subprocess.Popen([*COMMAND, "diff"], stdout=writer) as process, open(reader, "rb", buffering=0) as pipe:
        os.close(writer)
        patch = b"".join(iter(lambda: pipe.read(16), b""))
    assert (process.returncode, patch) == (0, smolforge.load(run).patch())


@pytest.mark.parametrize(("outlet", "status"), [("pipe", 0), ("/dev/full", 2)])
def test_an_apply_is_finished_though_nobody_hears_of_it(project, run, outlet, status):
    assert (into(outlet, "apply", run)[0], files(project)) == (status, AFTER)


@pytest.mark.parametrize(("outlet", "stream", "status"), [("pipe", 1, 0), ("/dev/full", 1, 2), ("&-", 2, 0)])
def test_a_run_goes_on_to_its_verdict_and_is_applied(project, outlet, stream, status):
    (project / "b.py").write_text("def double(n):\n    return n\n")
    check = "python3 -c 'from b import double; assert double(3) == 6'"
    with ModelServer([call("edit", path="b.py", old="return n", new="return n * 2"), "Done."]) as server:
        done = into(outlet, "run", "go", "-C", project, "--apply", "--check", check, *model(server), stream=stream)
    (run,) = smolforge.list_runs()
    assert (done[0], run.verdict, run.state, "n * 2" in files(project)["b.py"]) == (status, "passed", "applied", True)
    assert f"smolforge undo {run.run}" in done[3 - stream]


@pytest.mark.parametrize(("outlet", "stream"), [("/dev/full", 1), ("pipe", 2)])
def test_a_run_that_fails_keeps_its_status_and_its_work(project, outlet, stream):
    with ModelServer([call("write", path="b.txt", content="three\n"), *["Done."] * 5]) as server:
        done = into(outlet, "run", "go", "-C", project, "--check", "grep two b.txt", *model(server), stream=stream)
    result = smolforge.load()
    assert (done[0], result.verdict, "+three" in result.diff) == (1, "failed", True)
    assert f"smolforge apply {result.run}" in done[3 - stream]
