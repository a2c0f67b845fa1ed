# Needs Python 3.11 and a JDK 17, or later ones, for the newest Spark and frameworks.
# Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python
SBT := $(BIN)/python hatch_build.py
PARALLEL := --numprocesses 2 --dist loadfile
SAMPLES = $(shell $(BIN)/python -c 'import skimage.data as d; print(d.__path__[0])')

export HF_HUB_DISABLE_TELEMETRY := 1
# uv installs no bytecode. If none could be written, each Python worker and each program that a test
# starts would compile pandas or PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-rest lint test-scala test-python test-older-scala test-slow test-wheel
.PHONY: test-oldest test-deployment test-thorough wheel format

demo: .venv/demo.stamp
	cd "$(SAMPLES)" && "$(CURDIR)/$(BIN)/sparkdeep" classify chelsea.png coffee.png motorcycle_left.png

# The quick tier: the newest Spark, and no PyTorch or TensorFlow.
test: lint test-scala test-python

test-rest: test-older-scala test-slow test-wheel

lint: .venv/test.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Also builds the jars that the Python tests use.
test-scala: .venv/test.stamp
	$(SBT) scalafmtSbtCheck +scalafmtCheckAll test stageJars

test-python: .venv/test.stamp
	$(BIN)/pytest $(PARALLEL) -m "not slow"

test-older-scala: .venv/test.stamp
	$(SBT) +examples/package benchmarks/stage "++2.12.x core/test"

# xdist would start the files with the fewest tests last, and here those take the longest.
test-slow: .venv/spark.jsa
	$(BIN)/pytest $(PARALLEL) --no-loadscope-reorder -m "slow and not deployment and not thorough"

# The built wheel, with no framework and no checkout on the path. Spark 4.0 has the newest one's jar
# and 3.5's kinds of UDF, so it gets the tests of what changes between Sparks. test-oldest covers 3.5.
SPARKS ?= 4.0
test-wheel: $(SPARKS:%=test-spark-%)

BETWEEN_SPARKS := plans python_backend released_formats tables
test-spark-4.0: TESTS := $(BETWEEN_SPARKS:%=tests/test_%.py)

test-spark-%: wheel
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-wheel
	$(INSTALL) .venv-wheel "$$(ls dist/*.whl)[spark,test]" "pyspark==$*.*"
	.venv-wheel/bin/pytest $(PARALLEL) $(TESTS) -m "not slow or everywhere"

# A managed cluster's floors. OLDEST is a conda environment with Python 3.10 and a JDK 11. pip must
# leave the platform's packages as they are. Then Spark's jars are swapped for those on Scala 2.13.
PLATFORM := numpy==1.26.4 pandas==1.5.3 pyarrow==14.0.2 pillow==9.4.0 pyspark==3.5.*
ON_OLDEST := JAVA_HOME="$(OLDEST)/lib/jvm" PATH="$(OLDEST)/lib/jvm/bin:$$PATH"
ON_OLDEST += LD_LIBRARY_PATH="$(OLDEST)/lib" .venv-wheel/bin
SPARK_JARS := .venv-wheel/lib/python3.10/site-packages/pyspark/jars
test-oldest: wheel
	$(BIN)/uv venv --quiet --clear --seed --python "$(OLDEST)/bin/python" .venv-wheel
	$(INSTALL) .venv-wheel $(PLATFORM:%="%")
	.venv-wheel/bin/pip freeze > .venv-wheel/platform.txt
	.venv-wheel/bin/pip install --quiet dist/*.whl
	! .venv-wheel/bin/pip freeze | grep -vxFf - .venv-wheel/platform.txt
	$(INSTALL) .venv-wheel --constraint .venv-wheel/platform.txt "$$(ls dist/*.whl)[test]"
	$(ON_OLDEST)/pytest $(PARALLEL) -m "not slow or everywhere"
	$(SBT) spark3On213/stageSpark
	rm -r $(SPARK_JARS) && cp -r jvm/spark3/target/spark $(SPARK_JARS)
	$(ON_OLDEST)/pytest $(PARALLEL) -m "not slow" \
		tests/test_predictors.py tests/test_released_formats.py

wheel: .venv/test.stamp
	$(BIN)/uv build --quiet --wheel --clear --no-build-isolation
	test -z "$$(find dist -size +100000000c)"

# Needs SeaweedFS's `weed` and strace on the PATH.
test-deployment: .venv/dev.stamp
	$(BIN)/pytest $(PARALLEL) -m "deployment and not thorough"

test-thorough: .venv/spark.jsa test-older-scala
	$(BIN)/pytest $(PARALLEL) --no-loadscope-reorder -m thorough

format: .venv/test.stamp
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(SBT) scalafmtSbt +scalafmtAll

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/demo.stamp: pyproject.toml | $(BIN)/uv
	@echo "Installing. The first time, this builds the jars, which takes a few minutes."
	$(INSTALL) .venv --editable ".[spark]" scikit-image
	touch $@

.venv/test.stamp: pyproject.toml | $(BIN)/uv
	$(INSTALL) .venv --editable ".[spark,test,tools]"
	touch $@

.venv/spark.jsa: .venv/dev.stamp
	rm -f $@ && $(BIN)/python tests/class_archive.py

.venv/dev.stamp: pyproject.toml | $(BIN)/uv
	$(INSTALL) .venv --editable ".[dev]"
	touch $@
