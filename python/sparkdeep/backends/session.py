"""The Spark, if any, that this process is driving."""

import os
import sys
from typing import Any

import pyspark
from pyspark.sql import SparkSession

SPARK_VERSION = tuple(int(part) for part in pyspark.__version__.split(".")[:2])


def active_session() -> SparkSession | None:
    """This thread's session, or else the process's. It starts none."""
    if pyspark.TaskContext.get() is not None:
        return None
    try:
        return SparkSession.active()
    except pyspark.errors.PySparkRuntimeError:
        return None


def session() -> SparkSession:
    return active_session() or SparkSession.builder.getOrCreate()


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def active_context() -> Any:
    """The running classic SparkContext, which may have no session, or None."""
    return getattr(getattr(pyspark, "SparkContext", None), "_active_spark_context", None)


def is_local(context: Any) -> bool:
    return bool(context.master.partition("[")[0] == "local")


def prepare_workers() -> None:
    """By default a worker is the `python3` on the PATH, which may not be this environment's."""
    context = active_context()
    if context is not None and is_local(context) and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable


def limit_arrow_batches(spark: SparkSession) -> None:
    """Changes the default under which an Arrow batch of wide rows outgrows the heap, in the Sparks
    that have one. A user's own setting stays."""
    if SPARK_VERSION < (4, 0):
        name, value = "maxRecordsPerBatch", "16"
    elif SPARK_VERSION < (4, 1):
        name, value = "maxBytesPerBatch", str(64 << 20)
    else:
        name, value = "pythonUDF.columnarInput.enabled", "false"
    key = f"spark.sql.execution.arrow.{name}"
    if spark.conf.get(key, None) is None:
        spark.conf.set(key, value)
