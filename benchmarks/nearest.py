"""Times `nearest` beside Spark's `nearestByJoin` and a bare matrix product, and watches its memory.

python benchmarks/nearest.py speed|memory
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import measuring
import sparkdeep
from local_spark import start_spark

WIDTH, K, QUERIES, CORPUS = 384, 10, 10_000, 100_000
FILE_ROWS = 25_000
JOINED_QUERIES = 40


def vectors(rows: int, seed: int) -> Any:
    return np.random.default_rng(seed).standard_normal((rows, WIDTH), np.float32)


def write_vectors(rows: int, seed: int, folder: Path, name: str) -> None:
    folder.mkdir()
    for start in range(0, rows, FILE_ROWS):
        values = vectors(min(FILE_ROWS, rows - start), seed + start)
        column = pa.FixedSizeListArray.from_arrays(values.ravel(), WIDTH)
        part = pa.table({"id": start + np.arange(len(values)), name: column})
        pq.write_table(part, folder / f"{start}.parquet", use_dictionary=False)


def table(rows: int, seed: int, folder: Path) -> DataFrame:
    write_vectors(rows, seed, folder, "v")
    return SparkSession.active().read.parquet(str(folder))


def pairs(found: DataFrame) -> Any:
    """Each query's matches, as the two ids of each."""
    ids = np.column_stack(found.toArrow().columns)
    return ids[np.lexsort(ids.T[::-1])]


def ours(queries: DataFrame, corpus: DataFrame, backend: str) -> Any:
    found = sparkdeep.nearest(queries, corpus, "v", "v", K, backend=backend)
    return pairs(found.select(F.col("query.id").alias("a"), F.col("match.id").alias("b")))


def by_join(queries: DataFrame, corpus: DataFrame, count: int) -> Any:
    asked = queries.where(F.col("id") < count).toDF("a", "asked")
    score = F.vector_cosine_similarity("asked", "v")
    return pairs(asked.nearestByJoin(corpus, score, K, "exact", "similarity").select("a", "id"))


def bare_product(queries: Any, corpus: Any) -> None:
    """On every core, with nothing read, chosen or kept."""
    out = np.empty((1000, len(corpus) // 10), np.float32)
    for some in np.split(queries, len(queries) // len(out)):
        for others in np.split(corpus, 10):
            np.matmul(some, others.T, out=out)


def agree(found: Any, reference: Any) -> bool:
    return len(found) >= K and np.array_equal(found, reference[: len(found)])


def speed(args: Any, work: Path) -> None:
    rows = int(CORPUS * args.scale)
    queries, corpus = table(QUERIES, 1, work / "queries"), table(rows, 2, work / "corpus")
    jobs: measuring.Jobs = {
        "bare product": partial(bare_product, vectors(QUERIES, 1), vectors(rows, 2)),
        "sparkdeep": partial(ours, queries, corpus, "jvm"),
        "Python backend": partial(ours, queries, corpus, "python"),
        "one query": partial(by_join, queries, corpus, 1),
        "nearestByJoin": partial(by_join, queries, corpus, 1 + JOINED_QUERIES),
    }
    seconds = measuring.take_turns(measuring.chosen(jobs, args), agree, args.rounds + 1)
    warm = {name: times[1:] for name, times in seconds.items()}
    # The join scores each pair by itself, so its time is scaled up from what some queries add.
    for place, fixed in enumerate(warm.pop("one query", [])):
        added = warm["nearestByJoin"][place] - fixed
        warm["nearestByJoin"][place] = fixed + added * QUERIES / JOINED_QUERIES
    measuring.report(f"queries on {rows:,} vectors", QUERIES, warm)


def memory(args: Any, work: Path) -> None:
    queries = table(QUERIES, 1, work / "queries")
    corpora = {rows: table(rows, 2, work / str(rows)) for rows in (CORPUS, 10 * CORPUS)}
    for backend in args.only or ("jvm", "python"):
        for rows, corpus in corpora.items():
            megabytes: list[int] = []
            with measuring.watching_memory(os.getpid(), megabytes):
                seconds = measuring.take_turns(
                    {"": partial(ours, queries, corpus, backend)}, agree, 1
                )
            print(f"{backend:8}{rows:12,} vectors{seconds[''][0]:8.1f} s{max(megabytes):8,} MB")


def main() -> None:
    cases = {"speed": speed, "memory": memory}
    parser = measuring.parser_for(__doc__, ())
    parser.add_argument("case", choices=list(cases))
    args = parser.parse_args()
    # Spark's join exhausts the default heap.
    start_spark({"spark.driver.memory": "4g"} if args.case == "speed" else {})
    with tempfile.TemporaryDirectory() as work:
        cases[args.case](args, Path(work))


if __name__ == "__main__":
    main()
