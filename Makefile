PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

TRAINERS_VENV ?= .venv-trainers

.PHONY: install demo test test-slow test-trainers lint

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
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m 'not slow'

# The tests that take ten seconds or more each, many of them under the daemon or in a browser.
test-slow: install
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m slow

# The trainers' own code on our output. Their packages stay out of the main environment.
test-trainers: $(TRAINERS_VENV)/.installed
	$(TRAINERS_VENV)/bin/pytest --disable-warnings dataprep_assets_tests/trainers

$(TRAINERS_VENV)/.installed: pyproject.toml constraints.txt dataprep_assets_tests/trainers/requirements.txt
	$(PYTHON) -m venv $(TRAINERS_VENV)
	$(TRAINERS_VENV)/bin/pip install --quiet --constraint constraints.txt --editable . \
		--requirement dataprep_assets_tests/trainers/requirements.txt
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
