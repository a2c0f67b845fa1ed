"""`nearest` on the Python backend. Each task holds a group of the queries and streams a share of
the corpus. Only ids and vectors go that way; other columns are joined to the matches at the end.
"""

import math
import re
from functools import partial

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdeep.backends.driver.connect import ConnectBackend
from sparkdeep.backends.session import is_connect, prepare_workers, spark_version
from sparkdeep.backends.worker import best_matches
from sparkdeep.errors import InputError
from sparkdeep.models.constants import constant


def vector_of(rows: DataFrame, name: str) -> Column:
    """A column of vectors, as an array of floats or doubles."""
    if rows.isStreaming:
        raise InputError("nearest cannot take a stream. Call it in foreachBatch.")
    kind, column = rows.select(name).schema[0].dataType, F.col(name)
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
        return column if kind.elementType == T.FloatType() else column.cast("array<double>")
    if kind.simpleString() == "vector":
        from pyspark.ml.functions import vector_to_array

        return F.when(column.isNotNull(), vector_to_array(column))
    raise InputError(
        f"nearest needs arrays of numbers, but {name} is {kind.simpleString()}. Embedder makes "
        "vectors of images and texts."
    )


class _Side:
    """The queries or the corpus. `numbered` is its columns and then an id, as they stand on the
    executors' disks. `vectors` has `id`, `vector`, and `tie`, a hash of the row's values."""

    def __init__(self, numbered: DataFrame, vector_column: str) -> None:
        self._numbered, self._names = numbered, numbered.columns[:-1]
        values = []
        for place, (_, kind) in enumerate(numbered.dtypes[:-1]):
            value = F.col(f"c{place}")
            is_hashable = not re.search("map<|variant", kind)
            values += [value.isNull(), value if is_hashable else value.cast("string")]
        rows = numbered.select("*", vector_of(numbered, vector_column))
        rows = self._renamed(rows, "c", "id", "vector").where(F.col("vector").isNotNull())
        self.vectors = rows.select("id", F.xxhash64(*values).alias("tie"), "vector")
        width = F.size("vector")
        self.count, *ends = self.vectors.agg(F.count(width), F.min(width), F.max(width)).collect()[
            0
        ]
        self.widths = sorted(set(ends) - {None})

    def rows_as(self, name: str) -> tuple[DataFrame, Column]:
        """The rows, with the id as `NAME_id`, and a struct of their columns called `name`."""
        fields = [F.col(f"{name}{place}").alias(own) for place, own in enumerate(self._names)]
        return self._renamed(self._numbered, name, f"{name}_id"), F.struct(*fields).alias(name)

    def _renamed(self, rows: DataFrame, prefix: str, *last: str) -> DataFrame:
        """The columns by their places, since names may repeat or have dots."""
        return rows.toDF(*(f"{prefix}{place}" for place in range(len(self._names))), *last)


def nearest(
    queries: DataFrame, corpus: DataFrame, query_col: str, corpus_col: str, k: int, metric: str
) -> DataFrame:
    prepare_workers()
    numbered = _numbered(queries)
    asked = _Side(numbered, query_col)
    stored = _Side(numbered if corpus is queries else _numbered(corpus), corpus_col)
    widths = {*asked.widths, *stored.widths}
    if len(widths) > 1:
        first, second = (" to ".join(map(str, side.widths)) for side in (asked, stored))
        raise InputError(
            f"nearest needs vectors of one width, but the queries' have {first} numbers, and the "
            f"corpus's {second}. Embed both with one model."
        )
    k = max(min(k, stored.count), 1)
    order = Window.partitionBy("query_id").orderBy(F.desc("closeness"), "tie", "match_id")
    ranked = _on_disk(
        _candidates(asked, stored, max(sum(widths), 1), k, metric)
        .withColumn("rank", F.row_number().over(order))
        .where(F.col("rank") <= k)
        .drop("tie", "closeness")
    )
    is_small = ranked.count() <= constant("nearest.broadcast_matches")
    (query_rows, query), (corpus_rows, match) = asked.rows_as("query"), stored.rows_as("match")
    return (
        ranked.hint("broadcast" if is_small else "merge")
        .join(corpus_rows, "match_id")
        .join(query_rows.hint("merge"), "query_id")
        .sortWithinPartitions("query_id", "rank")
        .select(query, match, "score", "rank")
    )


def _candidates(asked: _Side, stored: _Side, width: int, k: int, metric: str) -> DataFrame:
    """Each query's `k` best matches in each share of the corpus. A cell is a group with a share."""

    def parts(count: int, size: int) -> int:
        return max(math.ceil(count / max(size, 1)), 1)

    spark = asked.vectors.sparkSession
    group_rows = constant("nearest.python_group_values") // width
    groups = parts(asked.count, min(group_rows, constant("nearest.max_matches") // k))
    worthwhile = parts(stored.count, constant("nearest.least_share_rows"))
    for_cores = min(parts(_cores(spark), groups), worthwhile) if worthwhile > 1 else 1
    shares = max(parts(stored.count * width, constant("nearest.share_values")), for_cores)

    def copies(side: _Side, own_parts: int, other_parts: int) -> DataFrame:
        own = F.pmod(F.xxhash64("id"), F.lit(own_parts)).cast("int").alias("own")
        other = F.explode(F.sequence(F.lit(0), F.lit(other_parts - 1))).alias("other")
        return side.vectors.select("*", own, other)

    own, other, columns = F.col("own"), F.col("other"), ("id", "tie", "vector")
    held = copies(asked, groups, shares).select(*columns, (own * shares + other).alias("cell"))
    streamed = copies(stored, shares, groups).select(*columns, (other * shares + own).alias("cell"))
    return (
        held.withColumn("is_corpus", F.lit(False))
        .union(streamed.withColumn("is_corpus", F.lit(True)))
        .repartition(groups * shares, _partition_keys(spark, groups * shares)[F.col("cell")])
        .sortWithinPartitions(2 * F.col("cell") + F.col("is_corpus").cast("int"))
        .mapInArrow(partial(best_matches.of_cells, width, k, metric), best_matches.SCHEMA)
    )


def _cores(spark: SparkSession) -> int:
    """`defaultParallelism`, which Connect does not tell."""
    partitions = spark.range(100_000).select(F.spark_partition_id().alias("place"))
    return int(partitions.agg(F.max("place")).collect()[0][0]) + 1


def _partition_keys(spark: SparkSession, count: int) -> Column:
    """An array of keys that `repartition` sends to different partitions. Two cells in one partition
    would leave a core idle."""
    if count == 1:
        return F.array(F.lit(0))
    keys = spark.range(0, 64 * count, 1, 1).groupBy(F.pmod(F.hash("id"), F.lit(count))).min("id")
    listed = ",".join(str(row[1]) for row in keys.collect())
    return F.split(F.lit(listed), ",").cast("array<bigint>")


def _numbered(rows: DataFrame) -> DataFrame:
    return _on_disk(rows.select("*", F.monotonically_increasing_id().alias("sparkdeep_row")))


def _on_disk(rows: DataFrame) -> DataFrame:
    """Rows that are computed once, by the first job that reads them. They are never computed again,
    which could number them differently. Spark deletes them once nothing refers to them."""
    spark = rows.sparkSession
    if spark_version(spark) >= (4, 0):
        return rows.localCheckpoint(False, StorageLevel.DISK_ONLY)
    return ConnectBackend(spark).on_disk(rows) if is_connect(spark) else rows.localCheckpoint(False)
