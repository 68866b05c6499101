PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo bench test lint lit unit dist-test bytecode

demo: bytecode
	ptoc demo

bench: $(VENV)/.dev bytecode
	python benchmarks/speed

test: $(VENV)/.dev bytecode
	$(MAKE) -j 2 unit lint lit

lint: $(VENV)/.dev
	ruff check .
	ruff format --check .
	basedpyright --pythonpath $(VENV)/bin/python
	lint-imports

lit: $(VENV)/.dev bytecode
	lit -sv test/lit

unit: $(VENV)/.dev bytecode
	OPENBLAS_NUM_THREADS=1 pytest -q -n auto --dist worksteal

dist-test: $(VENV)/.dev
	pytest -q -m install

# Where PYTHONDONTWRITEBYTECODE is set, each command would otherwise compile the source afresh.
bytecode: $(VENV)/.run
	$(VENV)/bin/python -m compileall -q ptoc dialects passes tools

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(VENV)/bin/pip install -q -e '.[dev]'
	touch $@
