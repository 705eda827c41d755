PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LITELLM := .venv-litellm
SAMPLES := easy-hard typography-regression safe-upgrade evaluator-change

.PHONY: demo test test-slow test-litellm lint install-check bench samples docs

demo: $(READY)
	@$(BIN)/gvss demo

test: $(READY)
	$(BIN)/pytest -q -n auto -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -q -n auto -m slow

# LiteLLM's proxy needs older releases of other packages, so it gets an environment of its own.
test-litellm: $(LITELLM)/.ready
	$(LITELLM)/bin/pytest -q tests/router/test_litellm.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check: $(READY)
	PYTHON=$(PYTHON) bash .ci/install-check

bench: $(READY)
	$(BIN)/python -m benchmarks

docs: $(READY)
	$(BIN)/python docs/write_commands.py > docs/commands.md

samples: $(READY)
	for scenario in $(SAMPLES); do $(BIN)/gvss simulate $$scenario --out sample_logs/$$scenario --quiet; done

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(LITELLM)/.ready: pyproject.toml
	$(PYTHON) -m venv $(LITELLM)
	$(LITELLM)/bin/pip install --quiet --no-compile --editable '.[litellm]' 'litellm[proxy]~=1.108.0' pytest
	touch $@
