PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint verdicts bench fuzz

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "smolforge needs Python 3.11 or later: make PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/need.sh - python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Apart from the rest, since its plugins would add a second to every pytest that the tests start in a sandbox.
.venv/fuzzing/ready: .venv/ready
	$(BIN)/python -m pip install --quiet --upgrade --constraint constraints.txt --target $(@D) schemathesis
	@touch $@

demo: setup
	$(BIN)/smolforge run -C examples/cart "fix the failing test" </dev/null

test: setup .venv/fuzzing/ready
	@sh scripts/need.sh bwrap bubblewrap
	@$(BIN)/python -m compileall -q src  # or, with PYTHONDONTWRITEBYTECODE, every command in a test compiles it again
	$(BIN)/python -m pytest -n auto

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verdicts: setup
	$(BIN)/python benchmarks/verdicts.py

# For a quick look: make bench ARGS="--only smolforge,codex --rounds 1"
bench: setup
	@sh scripts/need.sh bwrap bubblewrap
	$(BIN)/python -m benchmarks.peers $(ARGS)

.venv/atheris/ready: .venv/ready
	$(BIN)/python -m pip install --quiet --upgrade --target $(@D) atheris
	@touch $@

fuzz: .venv/atheris/ready
	PYTHONPATH=tests:.venv/atheris $(BIN)/python -m fuzz.campaign $(FUZZ)
