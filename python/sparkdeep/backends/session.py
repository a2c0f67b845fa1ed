"""The Spark, if any, that this process is driving."""

import os
import sys
from pathlib import Path
from typing import Any

import pyspark
from pyspark.sql import SparkSession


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


def spark_version(spark: Any) -> tuple[int, ...]:
    """Such as `(3, 5)`. On Connect it is the older of the client's and the server's."""
    if "_sparkdeep_version" not in vars(spark):  # Asking a server takes a request.
        versions = (text.split(".")[:2] for text in (spark.version, pyspark.__version__))
        spark._sparkdeep_version = min(tuple(map(int, parts)) for parts in versions)
    version: tuple[int, ...] = spark._sparkdeep_version
    return version


def setting(spark: SparkSession, key: str) -> str | None:
    """None too where the platform refuses to tell it, as serverless ones do for most."""
    try:
        return spark.conf.get(key, None)
    except pyspark.errors.PySparkException:
        return None


def active_context() -> Any:
    """The running classic SparkContext, which may have no session, or None."""
    return getattr(getattr(pyspark, "SparkContext", None), "_active_spark_context", None)


def is_local(context: Any) -> bool:
    return bool(context.master.partition("[")[0] == "local")


def is_plain_local(spark: SparkSession) -> bool:
    """Whether tasks run in this process's own JVM, on pip's Spark. Those need no trial job."""
    package = Path(pyspark.__file__).parent
    is_pips = Path(os.environ.get("SPARK_HOME") or package).resolve() == package.resolve()
    return is_pips and not is_connect(spark) and is_local(spark.sparkContext)


def prepare_workers() -> None:
    """In local mode, has workers run this Python. Spark's default is the `python3` on the PATH,
    which may not have sparkdeep."""
    context = active_context()
    if context is not None and is_local(context) and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable
