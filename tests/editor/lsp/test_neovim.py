"""Real Neovim, set up with the lines in docs/editors.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from model_server import ModelServer, call
from projects import BUG, CART, FIX, FIXED, commit, write

import smolforge

REPOSITORY = Path(__file__).parents[3]
# Keys need Neovim's own loop, so a scenario is a coroutine that is looked at again every 20 ms.
DRIVER = """
local notes = {}
vim.notify = function(text) table.insert(notes, text) end
vim.ui.select = function(items, _, choose) choose(items[1]) end
local function keys(text) vim.api.nvim_input(text) end
local function await(holds) while not holds() do coroutine.yield() end end
local function told(text) return function() return table.concat(notes):find(text, 1, true) end end
local function attached() return vim.lsp.get_clients({ bufnr = 0 })[1] end
local scenario = coroutine.create(function() await(attached) SCENARIO end)
local deadline = os.time() + 120
local function step()
  local ok, problem = coroutine.resume(scenario)
  if not ok or os.time() > deadline then
    io.stderr:write(tostring(problem), vim.inspect(notes), vim.fn.execute('messages'))
    vim.cmd('cquit')
  elseif coroutine.status(scenario) == 'dead' then
    vim.cmd('wall | qall')
  else
    vim.defer_fn(step, 20)
  end
end
vim.defer_fn(step, 20)
"""


@pytest.fixture
def neovim(tmp_path):
    for program in filter(None, map(shutil.which, ("nvim", REPOSITORY / ".venv/recent/bin/nvim"))):
        version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        if tuple(map(int, re.findall(r"\d+", version)[:2])) >= (0, 12):
            break
    else:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No Neovim 0.12. Run scripts/recent.sh.")

    def run(file, steps, scenario):
        (setup,) = re.findall(r"(?s)```lua\n(.*?)```", (REPOSITORY / "docs/editors.md").read_text())
        write(tmp_path, {"init.lua": setup, "driver.lua": DRIVER.replace("SCENARIO", scenario)})
        with ModelServer(steps) as server:
            environment = {
                **os.environ,
                **{f"XDG_{name}_HOME": str(tmp_path / name) for name in ("CONFIG", "DATA", "STATE", "CACHE")},
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "SMOLFORGE_MODEL": "chat:scripted",
                "SMOLFORGE_BASE_URL": server.url,
                "SMOLFORGE_MAX_MUTANTS": "1",
            }
            command = [program, "--headless", "-n", "-u", tmp_path / "init.lua", "-S", tmp_path / "driver.lua", file]
            done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=180)
        assert done.returncode == 0, done.stderr.decode()
        return server.requests

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_neovim_shows_and_takes_a_completion_after_non_ascii_text(cart, neovim, newline):
    file = write(commit(cart), {"né w.py": f"from cart import subtotal{newline}{newline}".encode()}) / "né w.py"
    scenario = """
        keys('Giprint("Größe 語 😀", )<Left>')
        local space = vim.api.nvim_get_namespaces()['nvim.lsp.inline_completion']
        await(function() return vim.api.nvim_buf_get_extmarks(0, space, 0, -1, {})[1] end)
        keys('<Tab>')
        await(function() return vim.api.nvim_get_current_line():find('250') end)
    """
    requests = neovim(file, ['<insert>250, "€"</insert>'] * 9, scenario)
    expected = 'from cart import subtotal\nprint("Größe 語 😀", 250, "€")\n'
    assert file.read_bytes() == expected.replace("\n", newline).encode()
    assert 'print("Größe 語 😀", <CURSOR>)' in requests[-1]["messages"][-1]["content"]


def test_neovim_applies_a_fix_for_another_tools_diagnostic(cart, neovim):
    source = "# coding: latin-1\n# Größe\n" + CART["cart.py"]
    files = {"cart.py": source.replace("\n", "\r\n").encode("latin-1"), "old.txt": "old\n"}
    commit(write(cart, files | {"notes.txt": "\ufeffé\r\n".encode(), "open.txt": b"a\nb"}))
    more = [
        call("write", path="docs/né w.md", content="new\n"),
        call("edit", path="notes.txt", old="é\n", new="é\n😀\n"),
        call("edit", path="open.txt", old="b", new="b\nc"),
        call("sh", command="rm old.txt"),
    ]
    scenario = """
        vim.api.nvim_buf_set_lines(0, 1, 2, true, { '# Größe, not saved' })
        vim.diagnostic.set(vim.api.nvim_create_namespace('lint'), 0, { { lnum = 5, col = 4, message = 'unused name' } })
        keys('6Ggrf')
        await(told('Applied run'))
    """
    requests = neovim(cart / "cart.py", [[FIX, *more], "Done."], scenario)
    fixed = source.replace(BUG, FIXED).replace("Größe", "Größe, not saved")
    assert (cart / "cart.py").read_bytes() == fixed.replace("\n", "\r\n").encode("latin-1")
    assert (cart / "notes.txt").read_bytes() == "\ufeffé\r\n😀\r\n".encode()
    assert (cart / "open.txt").read_text().splitlines() == ["a", "b", "c"]
    assert (cart / "docs/né w.md").read_text() == "new\n"
    assert not (cart / "old.txt").exists()
    assert "cart.py:6: unused name" in json.dumps(requests[0])
    assert [run.state for run in smolforge.list_runs()] == ["applied"]


def test_neovim_fixes_the_failing_test_under_the_cursor(cart, neovim):
    requests = neovim(commit(cart) / "tests/test_cart.py", [FIX, "Done."], "keys('Ggra') await(told('Applied run'))")
    assert (cart / "cart.py").read_text() == CART["cart.py"].replace(BUG, FIXED)
    assert "test_quantities" in smolforge.load().request
    assert len(requests) == 2
