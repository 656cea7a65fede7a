# Each target sets up what it needs in .venv. TESTS narrows a run, as in TESTS=tests/cli.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --durations 20 $(TESTS)

.PHONY: demo demo-kafka test test-all test-lowest kernels lint bench

demo: .venv/.product
	$(BIN)/stream-cluster demo --report demo-report.html

demo-kafka: .venv/.product
	$(BIN)/python -m examples.kafka_end_to_end

test: lint
	$(PYTEST)

# Also the tests that embed text. They need PyTorch, which takes 6 GB with its CUDA libraries.
# While that installs, the other core lints and compiles.
test-all: .venv/.dev
	$(MAKE) --jobs 2 .venv/.text lint kernels
	$(PYTEST)

# Else each test process would compile them for itself.
kernels: .venv/.dev
	$(BIN)/python -c "from benchmarks import datasets, measuring; \
		measuring.warm_up(datasets.SyntheticEmbeddings().take(8000)[0])"

# The oldest releases that pyproject.toml allows.
test-lowest: | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct \
		--editable ".[dev,text]"
	$(BIN)/uv pip install --quiet --python .venv/lowest --no-deps bertopic hdbscan tqdm
	.venv/lowest/bin/pytest $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The BERTopic example needs neither the UMAP nor the plotting that BERTopic would bring.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps bertopic hdbscan tqdm
	touch $@ .venv/.product

# Most of PyTorch is never imported, so compiling it all would only take time.
.venv/.text: .venv/.dev
	$(INSTALL) --no-compile --editable ".[text]"
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) --editable ".[bench]"
	touch $@
