PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test-fast test test-all test-live lint faults docs

demo: $(VENV)/installed
	$(BIN)/pivot demo

test-fast: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist worksteal -m "not servers and not thorough"

test: ONLY := -m "not thorough and not live"
test-all: ONLY := -m "not live"
test test-all: $(VENV)/installed
	$(BIN)/python -m compileall -q pivot
	$(BIN)/pytest -n 3 --dist loadgroup $(ONLY)

test-live: $(VENV)/installed
	$(BIN)/pytest -s -m live tests/live

faults: $(VENV)/installed
	PIVOT_FAULT_POINTS="$${PIVOT_FAULT_POINTS:-all}" PIVOT_MODEL_DEPTH=deep PIVOT_SEQUENCES=long \
		$(BIN)/pytest tests/ownership tests/faults/test_sweep.py tests/faults/test_sequences.py

docs: $(VENV)/installed
	$(BIN)/python -m tests.docs.reference

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
