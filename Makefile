PYTHON ?= python3
VENV := .venv
INSTALLED := $(VENV)/.installed

# A file stays in one process, where its tests share a Ray, stores and servers.
IN_PARALLEL := --numprocesses logical --maxprocesses 4 --dist loadfile

.PHONY: install quickstart test test-slow scenarios docs lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(VENV)/bin/robust-rllib run quickstart

test: install
	$(VENV)/bin/python -m pytest $(IN_PARALLEL) -m 'not slow and not scenario'

test-slow: install
	$(VENV)/bin/python -m pytest $(IN_PARALLEL) -m slow

scenarios: install
	$(VENV)/bin/python -m pytest -m scenario --verbose

docs: install
	$(VENV)/bin/python -m tools.reference
	$(VENV)/bin/python -m benchmarks.results.page

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
