"""Completion on the real engine, with a tiny model that writes only letters."""

import json
import re
from contextlib import closing

import pytest
from projects import write

from smolforge.completion import Completer
from smolforge.models import open_model
from smolforge.models.local import server
from smolforge.seams import ProviderError

TEXT = "from tax import add\nx = \ny = 2\n"
CURSOR = TEXT.index("\ny")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "usable_cores", lambda: 1)
    return write(tmp_path / "project", {"tax.py": "def add(a, b):\n    pass\n"})


def teach_gaps(llama):
    tokenizer = json.loads((llama / "tokenizer.json").read_text())
    for number, name in enumerate(("prefix", "suffix", "middle"), 259):
        tokenizer["added_tokens"].append({"id": number, "content": f"<|fim_{name}|>", "special": True})
    (llama / "tokenizer.json").write_text(json.dumps(tokenizer))


@pytest.mark.parametrize("method", ["infill", "continuation"])
def test_the_vocabulary_decides_the_method_and_typing_reuses_the_cache(llama, project, method):
    if method == "infill":
        teach_gaps(llama)
    with closing(Completer(project, {"model": f"local:{llama}"}, print)) as completer:
        first = completer.complete(project / "a.py", TEXT, CURSOR)
        second = completer.complete(project / "a.py", TEXT.replace("x = ", "x = 1 + "), CURSOR + 4)
    assert (first.method, first.sources) == (method, ("tax.py",))
    assert re.fullmatch("[a-z]{40,48}", first.text)
    assert second.usage.cached_tokens > len("def add(a, b):from tax import add")


def test_a_llama_cpp_server_is_found_behind_its_chat_address(llama, project, tmp_path, monkeypatch):
    teach_gaps(llama)
    with closing(open_model(f"local:{llama}", base_url=None, window=None, home=tmp_path, emit=print)) as model:
        monkeypatch.setenv("SMOLFORGE_API_KEY", model.server.key)
        with closing(Completer(project, {"model": "chat:m", "base_url": f"{model.server.url}/v1"}, print)) as completer:
            assert completer.complete(project / "a.py", TEXT, CURSOR).method == "infill"


def test_an_engine_that_died_is_started_again(llama, project):
    with closing(Completer(project, {"model": f"local:{llama}"}, print)) as completer:
        assert completer.complete(project / "a.py", TEXT, CURSOR).text
        completer._asker._model.server.process.kill()
        with pytest.raises(ProviderError, match="The built-in model stopped"):
            completer.complete(project / "a.py", TEXT, CURSOR)
        assert completer.complete(project / "a.py", TEXT, CURSOR).text
