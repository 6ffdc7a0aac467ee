PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

TRAINERS_VENV ?= .venv-trainers

# PyPI's PyTorch for Linux brings gigabytes of CUDA. So a machine without a GPU first tries
# the CPU build from PyTorch's own index. Set TORCH_INDEX= to leave the choice to pip.
TORCH_INDEX ?= $(if $(wildcard /dev/nvidia* /dev/dxg),,https://download.pytorch.org/whl/cpu)
INSTALL := -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-slow test-trainers lint
.PRECIOUS: %/.created

install: $(VENV)/.installed

%/.created:
	$(PYTHON) -m venv $*
ifneq ($(TORCH_INDEX),)
	$*/bin/python $(INSTALL) --no-deps --retries 0 --timeout 15 --index-url $(TORCH_INDEX) torch \
		|| echo "PyTorch's CPU build was not found, so pip will take its usual build."
endif
	touch $@

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/.created
	$(BIN)/python $(INSTALL) --editable '.[dev]'
	touch $@

$(VENV)/.installed-for-demo: pyproject.toml constraints.txt | $(VENV)/.created
	@echo "Installing. This takes a few minutes, the first time only."
	$(BIN)/python $(INSTALL) --editable '.[clean]'
	touch $@

# Builds the example in demo/. The .env file has `dagster dev` open it from this folder.
demo: $(VENV)/.installed-for-demo
	test -f demo/dataprep.yaml || $(BIN)/dataprep init demo --example
	$(BIN)/dataprep build --project demo
	test -f .env || { cat demo/.env; echo 'DATAPREP_PROJECT="$${DATAPREP_PROJECT:-demo}"'; } > .env
	@echo "Before those commands, run: source $(BIN)/activate"

test: install
	$(BIN)/python -m compileall -q dataprep_assets
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow'

# The tests that take about three seconds or more each, many under the daemon or in a browser.
# They get one more process than two cores, since those under the daemon mostly wait.
test-slow: install
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m slow

# The trainers' own code on our output. Their packages stay out of the main environment.
test-trainers: $(TRAINERS_VENV)/.installed
	$(TRAINERS_VENV)/bin/pytest --disable-warnings dataprep_assets_tests/trainers

$(TRAINERS_VENV)/.installed: pyproject.toml constraints.txt dataprep_assets_tests/trainers/requirements.txt \
		| $(TRAINERS_VENV)/.created
	$(TRAINERS_VENV)/bin/python $(INSTALL) --editable . \
		--requirement dataprep_assets_tests/trainers/requirements.txt
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
