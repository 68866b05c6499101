PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo bench test lint lit unit dist-test

demo: $(VENV)/.run
	ptoc demo

bench: $(VENV)/.dev
	python benchmarks/speed

test: lint lit unit

lint: $(VENV)/.dev
	ruff check .
	ruff format --check .
	basedpyright --pythonpath $(VENV)/bin/python
	lint-imports

lit: $(VENV)/.dev
	lit -sv test/lit

unit: $(VENV)/.dev
	pytest -q

dist-test: $(VENV)/.dev
	pytest -q -m install

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e .
	$(VENV)/bin/python -m compileall -q ptoc ptoc/dialects/ ptoc/passes/ ptoc/tools/
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(VENV)/bin/pip install -q -e '.[dev]'
	touch $@
