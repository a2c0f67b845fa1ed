"""The Spark that commands run on."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from sparkdeep.errors import BackendError


def installed_versions() -> tuple[str, str]:
    """Of Spark and its Scala: in `SPARK_HOME`, or else in the installed PySpark."""
    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    for jar in home.glob("jars/spark-core_*.jar"):
        scala, _, spark = jar.stem.removeprefix("spark-core_").partition("-")
        return spark, scala
    return pyspark.__version__, "2.12" if pyspark.__version__.startswith("3.") else "2.13"


def java_version() -> str:
    """Of the Java that Spark would start, if it is new enough."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    text = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    found = re.search(r'version "((\d+)[^"]*)"', text)
    spark, _ = installed_versions()
    needed = 11 if spark.startswith("3.") else 17
    if found is None or int(found[2]) < needed:
        has = f", not {found[1]}" if found else ""
        raise BackendError(
            f"With Spark {spark}, sparkdeep needs Java {needed} or later{has}. Install it, or set "
            "JAVA_HOME."
        )
    return found[1]


def start_spark(name: str, master: str | None) -> SparkSession:
    java_version()
    os.environ.setdefault(
        "LOG4J_CONFIGURATION_FILE", str(Path(__file__).with_name("log4j2.properties"))
    )
    builder = (
        SparkSession.builder.appName(name)
        .master(master or "local[*]")
        .config("spark.ui.showConsoleProgress", False)
        .config("spark.sql.files.maxPartitionBytes", "8m")  # Progress is counted in tasks.
        # After a join, a few small rows can still stand for hours of the model's work.
        .config("spark.sql.adaptive.coalescePartitions.enabled", False)
    )
    if master is None:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.ui.enabled", False)
    return builder.getOrCreate()
