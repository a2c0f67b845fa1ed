"""`read_images` and `read_files` where the jars cannot load: pyarrow lists and reads, in workers.

Spark's `binaryFile` would silently leave out empty files, and names that start with `_`.
"""

import math
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdeep.backends.driver.files import file_reader
from sparkdeep.backends.driver.python import PythonBackend
from sparkdeep.backends.session import is_connect, prepare_workers, setting
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.backends.shipping.functions import ReadFunction
from sparkdeep.backends.worker.listing import LISTED, MEMBERS, NO_SUCH_PATH, WorkerListing
from sparkdeep.errors import BackendError, NoImagesError
from sparkdeep.models.constants import constant
from sparkdeep.reading.archives import SEPARATOR
from sparkdeep.reading.listing import FileNames

_PARTITION_BYTES = 128 << 20
_CORES_ON_CONNECT = 16  # A client cannot ask.


def read(spark: SparkSession, source: FileSource) -> DataFrame:
    if source.stream:
        raise BackendError(
            "A stream of files needs sparkdeep's jars, which this Spark cannot load. Spark's own "
            "readStream.format('binaryFile') works with every predictor, but it leaves out empty "
            "files, and names that start with _."
        )
    prepare_workers()
    listing = _listing(spark, source)
    paths = spark.createDataFrame([(path,) for path in source.paths], "path string")
    listed = paths.mapInArrow(listing.files, LISTED)
    is_archive = F.col("path").endswith(SEPARATOR)
    missing, cost, has_archives = listed.agg(
        F.max(F.when(F.col("length") == NO_SUCH_PATH, F.col("path"))),
        F.sum(F.col("length") + constant("files.partition_bytes_each")),
        F.max(is_archive),
    ).collect()[0]
    if missing:
        raise NoImagesError(f"{missing} does not exist.")
    if cost is None:
        kind = "images" if source.only_images else "files"
        raise NoImagesError(f"There are no {kind} in {', '.join(source.paths)}.")
    cores = _CORES_ON_CONNECT if is_connect(spark) else spark.sparkContext.defaultParallelism
    partitions = (cost // _PARTITION_BYTES // cores + 1) * cores
    files = listed.where("is_wanted").select("path").repartition(partitions, "path").distinct()
    files = files.sortWithinPartitions("path")
    if has_archives:
        files = files.mapInArrow(listing.with_members, MEMBERS)
    else:
        files = files.withColumn("bytes", F.lit(None).cast("binary"))
    steps = constant("files.sample_steps")
    if source.sample < 1:
        draw = F.pmod(F.xxhash64("path", F.lit(source.seed).cast("long")), F.lit(steps))
        files = files.where(draw < source.sample * steps)
    parent = F.substring_index(F.substring_index("path", "/", -2), "/", 1)
    folder = F.when(parent.endswith("!") & F.col("bytes").isNotNull(), "").otherwise(parent)
    failures: Any = "missing is null" if listing.ignores_missing else "missing fails"
    function = ReadFunction.of(listing.reader, failures)
    content = PythonBackend().call(function, F.struct("bytes", "path"))
    return files.select("path", folder.alias("folder"), content.alias("content"))


def _listing(spark: SparkSession, source: FileSource) -> WorkerListing:
    options = source.options

    def seconds(name: str, otherwise: float) -> float:
        if name not in options:
            return otherwise
        zone = str(options.get("timeZone") or spark.conf.get("spark.sql.session.timeZone"))
        time = datetime.fromisoformat(options[name])
        return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))).timestamp()

    by_default = setting(spark, "spark.sql.files.ignoreMissingFiles")
    return WorkerListing(
        file_reader(spark, options),
        FileNames(options.get("pathGlobFilter"), source.only_images),
        source.recursive,
        (seconds("modifiedAfter", -math.inf), seconds("modifiedBefore", math.inf)),
        str(options.get("ignoreMissingFiles", by_default)).lower() == "true",
    )
