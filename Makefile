PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# The other environments are made with uv, which takes seconds and can pick the lowest versions.
UV := .venv-tools/uv/bin/uv
LITELLM := .venv-tools/litellm
LOCAL_JUDGE := .venv-tools/local-judge
SAMPLES := easy-hard typography-regression safe-upgrade evaluator-change
# Many tests start the command afresh, and would compile it each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-ci test-rates test-litellm test-litellm-oldest test-litellm-newest test-local-judge lint install-check bench samples docs

demo: $(READY)
	@$(BIN)/gvss demo

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal -m slow

test-ci: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal -m "not rates"

test-rates: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal -m rates

# Both ends of the extra's range. LiteLLM needs older releases of other packages, so each has its own environment.
test-litellm: test-litellm-oldest test-litellm-newest

test-litellm-oldest test-litellm-newest: test-litellm-%: $(LITELLM)-%/.ready
	@$(UV) pip list --quiet --python $(LITELLM)-$* | grep '^litellm '
	$(LITELLM)-$*/bin/pytest -q tests/router/test_litellm.py tests/running/test_hosted.py

# It downloads PyTorch and a model of about 500 MB, so CI leaves it out.
test-local-judge: $(LOCAL_JUDGE)/.ready
	$(LOCAL_JUDGE)/bin/pytest -q tests/running/test_local_judge.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check: $(READY) $(UV)
	PYTHON=$(PYTHON) UV=$(abspath $(UV)) bash .ci/install-check

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

docs: $(READY)
	$(BIN)/python docs/write_commands.py > docs/commands.md

samples: $(READY)
	for scenario in $(SAMPLES); do $(BIN)/gvss simulate $$scenario --out sample_logs/$$scenario --quiet; done

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(UV):
	$(PYTHON) -m venv .venv-tools/uv
	.venv-tools/uv/bin/pip install --quiet uv

$(LOCAL_JUDGE)/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable . torch==2.13.0 transformers pytest
	touch $@

$(LITELLM)-oldest/.ready: WANTED := --resolution lowest-direct 'litellm[proxy]'
$(LITELLM)-%/.ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --editable '.[litellm]' 'pytest>=9' $(WANTED)
	touch $@
