PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test test-gpu test-slow lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/warpboard demo

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'not gpu and not slow'

test-gpu: $(READY)
	$(BIN)/python -m pytest -m gpu

test-slow: $(READY)
	$(BIN)/python -m pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-public-suites: $(READY)
	$(BIN)/python -m benchmarks.public_suites $(SUITE) --level 1 --level 2
