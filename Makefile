BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
MINUTES := 10
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version=3.11 --generate-hashes --no-header

.PHONY: demo test test-long test-e2e test-all coverage soak lint docs bench tools
.PHONY: dist wheel images push test-images lock argocd-setup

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

# Builds both images on stand-ins for their bases, and runs them in a pod. Too slow for `test-e2e`.
test-images: .venv/.development tools
	sh scripts/stand-in-images.sh build/images
	BUILT_IMAGES=build/images $(MAKE) test-e2e TESTS=tests/e2e/test_images.py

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

wheel: $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .

# For example: make images push REGISTRY=registry.example/team. scripts/images.sh lists the settings.
images:
	@sh scripts/images.sh build

push: images
	@sh scripts/images.sh push

# The versions that go into the images. To move to the newest: make lock UPGRADE=1
lock: .venv/.development
	$(LOCK) $(if $(UPGRADE),--upgrade) pyproject.toml --output-file deploy/requirements/runtime.txt
	$(LOCK) $(if $(UPGRADE),--upgrade) deploy/requirements/build.in --output-file deploy/requirements/build.txt

argocd-setup: .venv/.development
	$(BIN)/python scripts/generate_argocd_setup.py deploy/argocd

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
