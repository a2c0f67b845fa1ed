"""`nearest`, against every pair scored in numpy."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import sparkdeep
from sparkdeep.backends.worker import best_matches
from tensors import random

METRICS = ["cosine", "dot", "euclidean"]


def scores(queries, corpus, metric):
    queries, corpus = np.asarray(queries, float), np.asarray(corpus, float)
    if metric == "euclidean":
        return np.array([np.linalg.norm(corpus - query, axis=1) for query in queries])
    if metric == "cosine":
        queries, corpus = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (queries, corpus))
    return queries @ corpus.T


def frame(spark, vectors, element="float"):
    rows = list(enumerate(vectors.tolist() if isinstance(vectors, np.ndarray) else vectors))
    return spark.createDataFrame(rows, f"id long, v array<{element}>")


def search(queries, corpus, backend, *options):
    found = sparkdeep.nearest(queries, corpus, "v", "v", *options, backend=backend)
    return sorted(found.select("query.id", "rank", "match.id", "score").collect())


def assert_exact(rows, all_scores, k, metric):
    best = np.argsort(all_scores * (1 if metric == "euclidean" else -1), axis=1)[:, :k]
    expected = [(q, rank + 1, m) for q, own in enumerate(best) for rank, m in enumerate(own)]
    assert [row[:3] for row in rows] == expected
    exact = np.take_along_axis(all_scores, best, 1).ravel()
    np.testing.assert_allclose([row.score for row in rows], exact, rtol=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_it_is_exact_where_floats_cannot_tell_the_order(spark, backend, metric):
    near = 1000 + 0.05 * np.float64(random(1300, 5))
    queries, corpus = near[:20], np.concatenate([near[20:], random(900, 5)])
    rows = search(
        frame(spark, queries, "double"), frame(spark, corpus, "double"), backend, 4, metric
    )
    assert_exact(rows, scores(queries, corpus, metric), 4, metric)


def test_several_groups_of_queries_and_shares_of_the_corpus(spark, backend):
    queries, corpus = random(1100, 3), random(2100, 3, seed=1)
    found = sparkdeep.nearest(
        frame(spark, queries), frame(spark, corpus), "v", "v", 500, backend=backend
    )
    assert found.count() == 1100 * 500
    rows = found.where("rank <= 2").select("query.id", "rank", "match.id", "score").collect()
    assert_exact(sorted(rows), scores(queries, corpus, "cosine"), 2, "cosine")


def test_the_result_has_each_sides_columns(spark, backend):
    odd = "named_struct('v', array(id, 1)) AS inner, map(id, id) AS m, 1 AS `a.b`, 2 AS id"
    corpus = spark.sql(f"SELECT id, {odd}, binary('x') AS content FROM range(3)")
    rows = [("a", Vectors.sparse(2, {0: 1})), ("b", None)]
    queries = spark.createDataFrame(rows, ["score", "v"])
    found = sparkdeep.nearest(queries, corpus, "v", "inner.v", metric="dot", backend=backend)
    assert found.columns == ["query", "match", "score", "rank"]
    assert found.select("match.*").dtypes == corpus.dtypes
    matches = corpus.collect()[::-1]
    assert found.collect() == [(rows[0], matches[i], 2.0 - i, i + 1) for i in range(3)]


def test_ties_do_not_depend_on_the_partitions_or_the_backend(spark):
    corpus = spark.range(3000).select("id", F.array(F.col("id") % 2, F.lit(1)).alias("v"))
    query = frame(spark, [[1.0, 1.0]])
    first = search(query, corpus, "jvm", 5)
    assert [row[2] % 2 for row in first] == [1] * 5
    for backend in ("jvm", "python"):
        again = search(query, corpus.repartition(3).sortWithinPartitions(-F.col("id")), backend, 5)
        assert [row[:3] for row in again] == [row[:3] for row in first]


def test_vectors_that_match_nothing(spark, backend):
    broken = [None, [None, 1.0], [float("nan"), 1.0], [float("inf"), 1.0]]
    rows = frame(spark, [[3.0, 4.0], [0.0, 0.0], *broken])
    assert search(rows, rows, backend) == [(0, 1, 0, 1.0)]
    expected = [(0, 1, 0, 0.0), (0, 2, 1, 5.0), (1, 1, 1, 0.0), (1, 2, 0, 5.0)]
    assert search(rows, rows, backend, 10, "euclidean") == expected
    assert search(rows, rows.limit(0), backend) == search(rows.where("id = 2"), rows, backend) == []


def test_each_side_is_computed_once(spark, backend):
    calls = spark.sparkContext.accumulator(0)

    @F.udf("array<float>")
    def vector(number):
        calls.add(1)
        return [1.0, float(number)]

    rows = spark.range(6).withColumn("v", vector("id"))
    found = sparkdeep.nearest(rows, rows, "v", "v", 1, backend=backend)
    assert [(row.query, row.rank) for row in found.collect()] == [
        (r.match, 1) for r in found.collect()
    ]
    assert calls.value == 6


def test_mistakes_name_their_fix(spark, backend):
    two, mixed = frame(spark, [[1.0, 2.0]]), frame(spark, [[1.0, 2.0], [1.0, 2.0, 3.0]])
    with pytest.raises(
        sparkdeep.InputError, match=r"have 2 numbers, and the corpus's 2 to 3\. Embed"
    ):
        search(two, mixed, backend)
    stream = spark.readStream.format("rate").load()
    for error, message, arguments in [
        (sparkdeep.InputError, "id is bigint. Embedder makes", (two, two, "v", "id")),
        (sparkdeep.InputError, "foreachBatch", (stream, two, "value", "v")),
        (TypeError, "names of columns", (two, two, two.v, "v")),
        (ValueError, "k must be a whole number from 1", (two, two, "v", "v", 0)),
        (ValueError, "'cosine', 'dot' or 'euclidean'", (two, two, "v", "v", 1, "l2")),
    ]:
        with pytest.raises(error, match=message):
            sparkdeep.nearest(*arguments, backend=backend)


@given(
    whole=arrays(
        np.int8, st.tuples(st.integers(2, 60), st.integers(1, 4)), elements=st.integers(-3, 3)
    ),
    scale=st.sampled_from([1.0, 2.0**-100, 2.0**100]),
    k=st.integers(1, 12),
    metric=st.sampled_from(["dot", "euclidean"]),
    batch_rows=st.integers(1, 70),
)
def test_a_worker_finds_the_best_however_its_rows_arrive(whole, scale, k, metric, batch_rows):
    """The scores are exact in doubles and often equal, and floats overflow or vanish."""
    vectors, asked = whole * scale, len(whole) // 3 + 1
    ids = np.arange(len(vectors))
    rows = {"id": ids, "tie": ids % 3, "vector": vectors.tolist(), "cell": ids * 0}
    batches = pa.table(rows | {"is_corpus": ids >= asked}).to_batches(batch_rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(best_matches, "_MOST_BLOCK_ROWS", 7)
        found = pa.Table.from_batches(best_matches.of_cells(whole.shape[1], k, metric, batches))
    others, sign = ids[asked:], 1 if metric == "euclidean" else -1
    expected = [
        others[place]
        for own in scores(vectors[:asked], vectors[asked:], metric)
        for place in np.lexsort((others, others % 3, sign * own))[:k]
    ]
    assert found["match_id"].to_pylist() == expected
