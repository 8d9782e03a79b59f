# Each target first installs what it needs into $(VENV), at the versions in constraints.txt.

VENV ?= .venv
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN = $(VENV)/bin
INSTALL = $(or $(PYTHON),$(error cattree needs Python 3.11 or later; name one with PYTHON=)) \
	deploy/install.py $(VENV)
# One process more than two cores, as many tests wait for a timeout or a server.
TEST_PROCESSES ?= 3
PYTEST = $(BIN)/python -m pytest --numprocesses $(TEST_PROCESSES)

# uv leaves bytecode to the first import. Without it every start would compile all the libraries.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-fast lint bench accuracy

run: $(VENV)/.installed
	$(BIN)/cattree serve $(ARGS)

test: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

test-fast: $(VENV)/.installed-dev
	$(PYTEST) --fast $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

accuracy: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(INSTALL)
	@touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt
	$(INSTALL) --extra $*
	@touch $@
