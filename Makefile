PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests run side by side, so each keeps to one BLAS thread.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: run test test-slow lint benchmark lock

run: $(VENV)/runtime
	$(BIN)/rbm serve

test: $(VENV)/development
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/development
	$(PYTEST) -m slow

lint: $(VENV)/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/development
	$(BIN)/python -m benchmarks $(ONLY)

COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate --no-header
lock: $(VENV)/development
	$(COMPILE) --output-file requirements.txt
	$(COMPILE) --extra dev --constraint requirements.txt --output-file requirements-dev.txt

$(VENV)/runtime: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

$(VENV)/development: $(VENV)/runtime requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
