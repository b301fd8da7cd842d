# `make run` and `make test` need only Python 3.11 or later. They set up .venv themselves.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Without a network this fails, and avq goes on without the second look.
DOWNLOAD := -$(BIN)/avq download

.PHONY: run test lint constraints

run: .venv/installed
	$(DOWNLOAD)
	$(BIN)/avq-serve --model models/words.npz --http-port 8464 $(ARGS)

test: .venv/installed-test
	$(DOWNLOAD)
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	PYTHON=$(PYTHON) protos/generate --check

# Pins the newest releases that suit every supported Python. Needs uv.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "avq needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[plot]'
	@$(BIN)/python -m compileall -q service clients
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@$(BIN)/python -m compileall -q service clients
	@touch $@
