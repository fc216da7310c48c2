PYTHON ?= python3
BIN := .venv/bin
# uv does not read pip's settings, so pass on any local wheel folder.
export UV_FIND_LINKS ?= $(PIP_FIND_LINKS)
ifeq ($(UV_FIND_LINKS),)
unexport UV_FIND_LINKS
endif
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: quickstart test check wheel-test benchmarks install

quickstart: .venv/.installed
	$(BIN)/earmark quickstart

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4

check: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-test: .venv/.installed-dev
	$(BIN)/python -m tools.check_wheel

# make benchmarks SPEECH=folder PEERS=folder [OPTIONS='--only aasist']
benchmarks: .venv/.installed-dev
	$(BIN)/python -m tools.benchmarks $(if $(SPEECH),--speech "$(SPEECH)") \
		$(if $(PEERS),--peers "$(PEERS)") $(OPTIONS)

install: .venv/.installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.installed
