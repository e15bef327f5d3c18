"""The benchmark beside other agents counts fairly, and can fail."""

import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.peers import chart, install, memory, report, rounds
from benchmarks.peers.model import Exchange, Script, Shell
from benchmarks.peers.trial import BenchError


def process(layout, *, anonymous, share, library):
    rollup = f"{layout} ---p 00000000 00:00 0 [rollup]\nPss_Anon: {share} kB\nAnonymous: {anonymous} kB\n"
    smaps = (
        f"1000-2000 rw-p 00000000 00:00 0 \nSize: 900 kB\nRss: {anonymous} kB\nAnonymous: {anonymous} kB\n"
        f"3000-4000 r-xp 00001000 fe:00 77 /lib/a b.so\nSize: 900 kB\nRss: {library} kB\nPss: 1 kB\nAnonymous: 0 kB\n"
    )
    return rollup.encode(), smaps.encode()


@pytest.mark.parametrize(
    ("parent_share", "child", "kilobytes"),
    [
        pytest.param(100, process("c-d", anonymous=30, share=30, library=70), 200, id="another program"),
        pytest.param(50, process("a-b", anonymous=100, share=50, library=10), 140, id="fork"),
        pytest.param(100, process("a-b", anonymous=100, share=100, library=40), 140, id="vfork"),
        pytest.param(100, (b"", b""), 140, id="ended"),
    ],
)
def test_a_shared_page_counts_once(parent_share, child, kilobytes):
    parent = process("a-b", anonymous=100, share=parent_share, library=40)
    assert memory.resident([parent, child]) == 1024 * kilobytes


@pytest.mark.parametrize(("printed", "ran"), [("hi 1001", True), ("refused: echo hi $((1000 + 1))", False)])
def test_only_a_command_that_ran_leads_to_the_next(printed, ran):
    script = Script(Shell("sh"), ["", ""])
    assert json.loads(script.reply({"messages": []})["arguments"]) == {"command": "echo hi $((1000 + 1))"}
    script.exchanges.append(Exchange(0, 0, 0))
    assert bool(script.reply({"messages": [{"role": "tool", "content": printed}]})) is ran
    assert bool(script.faults) is not ran


def test_a_turn_leaves_out_the_server_and_the_farewell():
    script = Script(Shell("sh"), ["", ""])
    script.exchanges = [Exchange(0, 10, 0), Exchange(11, 20, 0), Exchange(23, 30, 0), Exchange(99, 100, 0)]
    assert script.turn_seconds() == 2


def test_each_agent_gets_to_go_first():
    assert "".join(rounds.rotations("abc", 4, "Time")) == "abcbcacababc"


def test_bars_use_medians_and_the_lighter_peer_and_skip_what_was_not_measured():
    samples = {
        "start": {"smolforge": [0.8, 0.7, 9], "codex": [1]},
        "memory": {"smolforge": [60], "codex": [200], "pi": [100]},
        "flood": {"smolforge": [60], "codex": [200]},
        "request": {"smolforge": [4500]},
        "install": {"smolforge": [100e6]},
    }
    assert [(bar.measured, bar.held) for bar in report.bars(samples)] == [
        ("0.800", True),
        ("0.600", False),
        ("4,500 bytes", True),
        ("100 MB", False),
    ]
    assert report.tables(samples).count("**missed**") == 2


def test_only_the_marked_part_of_the_page_is_rewritten():
    page = f"above\n{report.BEGIN}\nold\n{report.END}\nbelow\n"
    assert report.between_markers(page, "new") == page.replace("old", "\nnew\n")
    with pytest.raises(BenchError, match="no place"):
        report.between_markers(page.replace(report.END, ""), "new")


def test_bars_in_the_chart_are_in_proportion():
    drawn = ElementTree.fromstring(chart.chart({"start": {"smolforge": [1], "pi": [4]}}))
    lengths = [float(bar.get("width")) for bar in drawn.findall(".//{*}g/{*}rect")]
    assert [length / chart.LONGEST for length in lengths if length] == [0.25, 1]


def test_links_add_nothing_to_an_install(tmp_path):
    (tmp_path / "file").write_bytes(os.urandom(1_000_000))
    (tmp_path / "hard").hardlink_to(tmp_path / "file")
    (tmp_path / "python").symlink_to(sys.executable)
    assert install.size(tmp_path) == pytest.approx(1_000_000, rel=0.1)
