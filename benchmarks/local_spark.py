"""The Spark that benchmarks run on: every local core, and the default heap."""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession


def start_spark() -> SparkSession:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.update(
        PYSPARK_PYTHON=sys.executable, PYTHONPATH=str(Path(__file__).parent.resolve())
    )
    builder = SparkSession.builder.master("local[*]").config("spark.ui.showConsoleProgress", False)
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    java = "SELECT java_method('java.lang.System', 'getProperty', 'java.runtime.version')"
    cores = spark.sparkContext.defaultParallelism
    print(f"Spark {spark.version}, Java {spark.sql(java).collect()[0][0]}, {cores} cores")
    return spark
