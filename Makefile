# `make demo` and `make test` set up .venv first. PYG_DUALGCN_DATA names the data folder.
PYTHON ?= python3
BIN := .venv/bin
export PYG_DUALGCN_DATA ?= data

.PHONY: demo test lint docs

demo: .venv/ready
	$(BIN)/python $(if $(DATASET),examples/planetoid_fit.py $(DATASET),examples/digits.py)

test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv, which takes a few minutes"
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt $$(grep '^torch==' constraints.txt) -e '.[dev]'
	@touch $@
