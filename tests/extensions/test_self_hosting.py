import shutil
import sys

from extending import REPOSITORY, use
from model_server import call

TOOL = '''\
def word_count(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())
'''
TEST = """\
import runpy


def test_word_count():
    word_count = runpy.run_path(".smolforge/tools/word_count.py")["word_count"]
    assert [word_count(""), word_count("a  b\\nc")] == [0, 3]
"""


def test_smolforge_adds_a_tool_to_itself_and_has_it_on_the_next_start(tmp_path, home, monkeypatch):
    root = tmp_path / "smolforge"
    for folder in ("src", "tests"):
        shutil.copytree(REPOSITORY / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "smolforge.toml", "AGENTS.md", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, root)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    (home / "config.toml").write_text(f"trusted = ['{root}']")
    files = {".smolforge/tools/word_count.py": TOOL, "tests/tools/test_word_count.py": TEST}
    check = "python -m pytest tests/test_config.py tests/tools -k 'precedence or word_count'"
    writes = [call("write", path=path, content=text) for path, text in files.items()]
    first = use(root, writes, "Done.", check=check, no_check=None, outline_tokens=0, max_mutants=2)
    assert (first.result.verdict, "word_count" in first.equipped.tools) == ("passed", False), first.result.reason
    assert first.result.mutants.killed  # a tool is code, although it lies in a hidden folder
    first.result.apply()
    second = use(root, call("word_count", text="it is there now"), outline_tokens=0)
    assert ("word_count" in second.equipped.tools, second.outputs) == (True, ["4"])
