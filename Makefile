# PYTHON, of any version, only installs uv. uv finds or downloads the interpreter named in .python-version.
PYTHON ?= python3
VENV ?= .venv
UV ?= .tools/uv/bin/uv

BIN := $(VENV)/bin
PYTHON_VERSION := $(shell cat .python-version)
UV_DIRECTORY := $(CURDIR)/.tools/uv
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --only-binary :all: --upgrade
UV_REQUIREMENT := --ignore-requires-python "uv>=0.14"

# The marker holds the environment's path, which its scripts embed, and is written after a complete install.
IS_VENV_VALID = grep -qsxF "$(abspath $(VENV))" $(VENV)/installed \
	&& $(BIN)/python --version 2>&1 | grep -qF "Python $(PYTHON_VERSION)."

# $(call install,EXTRAS) returns quickly and needs no network when everything is already installed.
define install
	@$(IS_VENV_VALID) || { \
		echo "Setting up $(VENV) with Python $(PYTHON_VERSION); the first time takes a minute or two." \
		&& $(UV) venv --quiet --seed --python $(PYTHON_VERSION) --clear $(if $(filter .venv,$(VENV)),--force) $(VENV); }
	@$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
		--editable . $(foreach extra,$(1) $(EXTRAS),--editable ".[$(extra)]")
	@echo "$(abspath $(VENV))" > $(VENV)/installed
endef

.PHONY: demo install test lint wheel pins
demo install test lint wheel pins: | $(filter .tools/%,$(UV))

demo:
	$(call install)
	@exec $(BIN)/skypicket demo $(ARGS)

install:
	$(call install)

# By default the files with the fewest tests run last. Those are the slowest, so one worker would be idle.
test:
	$(call install,test)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# mypy reads skypicket/lab/training too, so this needs PyTorch.
lint:
	$(call install,lint train)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel:
	$(UV) build --quiet --wheel --python $(PYTHON_VERSION)

# PyTorch and CUDA are excluded, because the correct builds depend on the machine.
pins:
	echo torch | $(UV) pip compile pyproject.toml --extra train --extra test --extra lint --upgrade --universal \
		--python-version $(PYTHON_VERSION) --excludes - --no-annotate --custom-compile-command "make pins" \
		--quiet --output-file constraints.txt

# A Python may lack ensurepip (Debian's), and an old pip does not recognise uv's wheels.
# It runs from /, because in the checkout pyenv would apply .python-version and might not have that version.
.tools/uv/bin/uv:
	@cd / && if $(PYTHON) -m venv --clear "$(UV_DIRECTORY)" >/dev/null 2>&1; then \
		"$(UV_DIRECTORY)/bin/python" $(PIP_INSTALL) "pip==21.3.1; python_version < '3.8'" \
		&& "$(UV_DIRECTORY)/bin/python" $(PIP_INSTALL) $(UV_REQUIREMENT); \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		$(PYTHON) $(PIP_INSTALL) --target "$(UV_DIRECTORY)" $(UV_REQUIREMENT); \
	else \
		echo "$(PYTHON) is missing, or has neither pip nor ensurepip. Install python3-venv, or install uv and pass UV=uv." >&2; \
		exit 1; \
	fi
