PYTHON ?= python3
VENV ?= .venv
WARD = examples/ward
ARM = $(VENV)/arm
CERTIFY = $(VENV)/bin/safelfd certify $(WARD)/problem.toml $(WARD)/demos.csv --tolerance 0.1

.PHONY: docs demo test lint oldest upgrade

demo: $(VENV)/.core
	$(CERTIFY) --policy $(WARD)/careful.csv
	@echo
	$(CERTIFY) --policy $(WARD)/shortest.csv || test $$? -eq 3
	@echo
	$(VENV)/bin/python examples/assess/arm.py $(ARM)
	cd $(ARM) && $(abspath $(VENV))/bin/safelfd assess demos.csv clone.csv shaky.csv dropper.csv --tolerance 0.3

test: $(VENV)/.dev
	NUMBA_NUM_THREADS=1 $(VENV)/bin/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# The tests, with each dependency at the lowest version that pyproject.toml allows.
oldest: $(VENV)/.dev
	$(VENV)/bin/python -m pip install --quiet uv
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(VENV)/oldest
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/oldest --resolution lowest-direct --editable ".[test]"
	NUMBA_CACHE_DIR=$(abspath $(VENV))/oldest/cache NUMBA_NUM_THREADS=1 $(VENV)/oldest/bin/python -m pytest -q -n auto --dist loadfile

docs: $(VENV)/.dev
	$(VENV)/bin/zensical build --clean --strict

upgrade: $(VENV)/.dev
	$(VENV)/bin/python tests/upgrade.py

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.core
