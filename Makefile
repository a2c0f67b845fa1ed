# Needs Python 3.11 and a JDK 17, or later ones. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python
SBT := $(BIN)/python hatch_build.py
PARALLEL := --numprocesses 2 --dist loadfile
SAMPLES = $(shell $(BIN)/python -c 'import skimage.data as d; print(d.__path__[0])')

export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo test lint test-scala test-python test-wheel format

demo: .venv/demo.stamp
	cd "$(SAMPLES)" && "$(CURDIR)/$(BIN)/sparkdeep" classify chelsea.png coffee.png motorcycle_left.png

test: lint test-scala test-python test-wheel

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Also builds the jars that the Python tests use.
test-scala: .venv/dev.stamp
	$(SBT) scalafmtSbtCheck +scalafmtCheckAll +test stageJars +examples/package

test-python: .venv/dev.stamp
	$(BIN)/pytest $(PARALLEL)

# The built wheel, with no torch and no checkout on the path, on the oldest Spark and Scala 2.12.
# That Spark also shows double evaluation, which the newest hides.
WHEEL_SPARK ?= 3.5
WHEEL_TESTS ?= tests/test_plans.py tests/test_predictors.py tests/test_saving.py tests/test_streams.py \
	tests/test_command.py::test_a_table
test-wheel: .venv/dev.stamp
	$(BIN)/uv build --quiet --wheel --clear --no-build-isolation
	test -z "$$(find dist -size +100000000c)"
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-wheel
	$(INSTALL) .venv-wheel "$$(ls dist/*.whl)[test]" "pyspark==$(WHEEL_SPARK).*"
	.venv-wheel/bin/pytest $(PARALLEL) $(WHEEL_TESTS)

format: .venv/dev.stamp
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(SBT) scalafmtSbt +scalafmtAll

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/demo.stamp: pyproject.toml | $(BIN)/uv
	@echo "Installing. The first time, this builds the jars, which takes a few minutes."
	$(INSTALL) .venv --editable . scikit-image
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/uv
	$(INSTALL) .venv --editable ".[dev]"
	touch $@
