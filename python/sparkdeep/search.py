"""An exact search for each query's nearest vectors."""

from pyspark.sql import DataFrame

from sparkdeep.backends.driver import choice, python_search
from sparkdeep.backends.driver.python import PythonBackend
from sparkdeep.backends.worker.best_matches import METRICS
from sparkdeep.models.constants import constant


def nearest(
    queries: DataFrame,
    corpus: DataFrame,
    query_col: str,
    corpus_col: str,
    k: int = 10,
    metric: str = "cosine",
    *,
    backend: str = "auto",
) -> DataFrame:
    """For each query, its `k` nearest rows of `corpus`, exactly: `query` and `match` (structs of
    each side's columns), `score`, and `rank` from 1. The search runs in this call.

    `metric` is `"cosine"`, `"dot"` or `"euclidean"`. A vector that is null or holds a null, NaN or
    infinity matches nothing, and by cosine nor does a zero vector.
    """
    most = constant("nearest.max_matches")
    if not hasattr(k, "__index__") or not 1 <= k <= most:
        raise ValueError(f"k must be a whole number from 1 to {most}, not {k!r}.")
    if metric not in METRICS:
        raise ValueError(f"metric must be 'cosine', 'dot' or 'euclidean', not {metric!r}.")
    for rows, name in ((queries, query_col), (corpus, corpus_col)):
        if not isinstance(name, str):
            raise TypeError("nearest takes the names of columns. Add the vectors with withColumn.")
        python_search.vector_of(rows, name)
    chosen = choice.choose(backend, queries.sparkSession, library="engine")
    if isinstance(chosen, PythonBackend):
        return python_search.nearest(queries, corpus, query_col, corpus_col, int(k), metric)
    return chosen.nearest(queries, corpus, query_col, corpus_col, str(int(k)), metric)
