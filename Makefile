PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
TENSORFLOWS ?= tensorflow==2.20.* tensorflow==2.21.* tensorflow==2.22.* tensorflow-cpu==2.22.*

.PHONY: demo test lint bench versions fuzz
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-examples
	$(BIN)/python examples/digits.py

test: $(VENV)/has-dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

fuzz: $(VENV)/has-dev
	$(BIN)/python tools/fuzz.py

# Each TensorFlow is put in a folder of its own, ahead of the one in the environment.
versions: $(VENV)/has-dev
	set -ef; for wheel in $(TENSORFLOWS); do \
		folder="$(abspath $(VENV))/versions/$$(echo $$wheel | tr -d '=*')"; \
		[ -d "$$folder" ] || $(BIN)/pip install -q --no-deps --target "$$folder" "$$wheel"; \
		echo "$$wheel"; \
		PYTHONPATH="$$folder" $(BIN)/python -m pytest -q -n auto --dist loadfile; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
