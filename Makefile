PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Builds the example in demo/. The .env file has `dagster dev` open it from this folder.
demo: install
	test -f demo/dataprep.yaml || $(BIN)/dataprep init demo --example
	$(BIN)/dataprep build --project demo
	test -f .env || { cat demo/.env; echo 'DATAPREP_PROJECT="$${DATAPREP_PROJECT:-demo}"'; } > .env
	@echo "To look at it in the browser: $(BIN)/dataprep ui --project demo"

# One more than two cores, since the tests under the daemon mostly wait.
test: install
	$(BIN)/python -m compileall -q dataprep_assets
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
