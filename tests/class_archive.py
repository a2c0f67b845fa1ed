"""Writes Java's archive of the classes that a usual job loads, which halves Spark's start.

python tests/class_archive.py
"""

import os
import sys
import tempfile
from pathlib import Path

ARCHIVE = Path(sys.prefix, "spark.jsa")
# Java passes over an archive that is missing, or was made for another JDK or classpath.
JAVA_OPTIONS = f"-XX:SharedArchiveFile={ARCHIVE} -Xlog:cds*=off" if ARCHIVE.exists() else ""


def main():
    from pyspark.sql import SparkSession

    os.environ["SPARK_SUBMIT_OPTS"] = (
        f"-XX:ArchiveClassesAtExit={ARCHIVE} -XX:TieredStopAtLevel=1 -Xlog:disable"
    )
    spark = SparkSession.builder.master("local[2]").getOrCreate()
    with tempfile.TemporaryDirectory() as folder:
        rows = spark.createDataFrame([("a",)], "x string").groupBy("x").count()
        rows.write.mode("overwrite").parquet(folder)
        spark.read.parquet(folder).join(rows, "x").selectExpr("inline(array(struct(x)))").show()
    java = spark.sparkContext._gateway.proc
    spark.stop()
    java.stdin.close()
    java.wait()


if __name__ == "__main__":
    main()
