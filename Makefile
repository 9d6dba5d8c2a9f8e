BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
MINUTES := 10

.PHONY: demo test test-long test-e2e test-all coverage soak lint docs bench dist tools

demo: .venv/.runtime
	@echo "What postrender does to samples/renders/cert-jobs.yaml (- before, + after):"
	@$(BIN)/postrender diff samples/renders/cert-jobs.yaml

test: .venv/.development tools
	$(PYTEST) -m 'not long and not thorough'

test-long: .venv/.development tools
	$(PYTEST) -m 'long and not thorough'

# Tests with real pods. For some of them: make test-e2e TESTS='tests/e2e/test_spark.py -k readme'
test-e2e: .venv/.development tools
	@sh scripts/install-node.sh
	$(BIN)/python -m tests.e2e $(TESTS)

test-all: .venv/.development tools
	$(PYTEST)

coverage: .venv/.development tools
	$(PYTEST) -m 'not thorough' --cov

soak: .venv/.development tools
	$(BIN)/python -m tests.stories --minutes=$(MINUTES) $(if $(COUNT),--count=$(COUNT)) $(if $(SEED),--seed=$(SEED))

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/.runtime
	$(BIN)/postrender rules --markdown > docs/rules.md
	$(BIN)/postrender rules --schema > postrender/schemas/config.json

bench: .venv/.runtime tools
	$(BIN)/python benchmarks/compare.py $(CHART)
	$(BIN)/python benchmarks/admission_policy.py

dist: .venv/.development
	$(BIN)/python deploy/archive/build.py dist

tools:
	@sh scripts/install-tools.sh

$(BIN)/python:
	python=$$(sh scripts/find-python.sh) && $$python -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.runtime
