"""A row's answer does not depend on its batch, and a model runs no more often than it must."""

import itertools

import numpy as np
import pytest
from pyspark.sql import functions as F

import models
import sparkdeep
from images import plain, table
from sparkdeep import Predictor
from sparkdeep.backends.driver.jvm import JvmBackend
from sparkdeep.backends.session import spark_version
from sparkdeep.backends.worker.recent_results import RecentResults
from tensors import plain_onnxruntime, random, write

CENTRED = "m = ReduceMean<axes=[0]>(x)  y = Sub(x, m)"
MIXING = {
    "centred": CENTRED,
    "quantized": "q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)",
    "scaled by the largest": "m = ReduceMax<axes=[0]>(x)  y = Div(x, m)",
    "running total": "a = Constant<value_int=0>()  y = CumSum(x, a)",
    "far above the mean": """m = ReduceMean<axes=[0]>(x)  d = Sub(x, m)  a = Abs(d)
        limit = Constant<value_float=20.0>()  over = Sub(a, limit)  y = Relu(over)""",
}
ONES, VARIED = np.ones((1, 2), np.float32), random(40, 2)
ROWS = {
    "varied": VARIED,
    "identical at first": np.vstack([ONES.repeat(700, 0), VARIED]),
    "nearly identical at first": np.vstack([1 + random(700, 2) * 1e-6, VARIED]),
    "alike at both ends of a batch": np.tile(np.vstack([9 * ONES, ONES, ONES, 9 * ONES]), (9, 1)),
    "large only later": np.vstack([random(700, 2), 100 * VARIED]),
}
_numbers = itertools.count()


def new_graph(folder, body, kind="float[n, 2]", result="float[n, 2]"):
    """No two have the same content, so a backend has learnt nothing of it from another test."""
    mark = f"unused = Constant<value_int={next(_numbers)}>()"
    return write(folder / "m.onnx", f"({kind} x) => ({result} y) {{ {mark} {body} }}")


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("body", MIXING)
def test_a_graph_that_mixes_rows_gets_them_one_at_a_time(backend, tmp_path, body, rows):
    graph = new_graph(tmp_path, MIXING[body])
    alone = plain_onnxruntime(graph)
    found = Predictor(graph, batch_size=4, backend=backend).predict(ROWS[rows])
    np.testing.assert_allclose(found, [alone(x=row)[0] for row in ROWS[rows]], rtol=0, atol=1e-5)


def test_identical_rows_of_whole_numbers_are_no_evidence(spark, backend, tmp_path):
    body = "f = Cast<to=1>(x)  m = ReduceMean<axes=[0]>(f)  y = Sub(f, m)"
    graph = new_graph(tmp_path, body, "int64[n]", "float[n]")
    centred = Predictor(graph, backend=backend)(F.greatest("id", F.lit(5000)))
    assert spark.range(9000, numPartitions=1).select(F.max(F.abs(centred))).first()[0] == 0


def test_each_output_is_judged_by_itself(backend, tmp_path):
    text = (
        f"(float[n, 2] x) => (float[n, 2] same, float[n, 2] y) {{ same = Identity(x) {CENTRED} }}"
    )
    graph = write(tmp_path / "m.onnx", text)
    assert Predictor(graph, "same", backend=backend).predict(VARIED) == VARIED.tolist()
    assert Predictor(graph, "y", backend=backend).predict(VARIED) == [[0, 0]] * len(VARIED)


def test_batches_of_large_results_fit_the_heap(spark, backend, tmp_path):
    """At the batch size that is asked for, each of two batches would take 600 MB."""
    body = "s = Constant<value_ints=[1, 150000]>()  y = Tile(x, s)"
    graph = new_graph(tmp_path, body, "float[n, 1]", "float[n, w]")
    tiled = Predictor(graph, batch_size=1000, backend=backend)("id")
    total = spark.range(2000, numPartitions=2).select(F.sum(tiled[149_999])).first()[0]
    assert total == sum(range(2000))


@pytest.fixture
def chance(spark, backend, tmp_path):
    """Its answers are random, so two agree only if the model ran once."""
    body = "y = RandomUniformLike(x)"
    predict = Predictor(new_graph(tmp_path, body, "float[n, 1]", "float[n, 1]"), backend=backend)
    predict.register("chance")
    return predict


def test_a_filter_on_a_result_sees_that_very_result(spark, chance):
    rows = spark.range(120, numPartitions=2)
    for kept in (
        rows.select(chance("id").alias("y")).where("y[0] > 0.5"),
        rows.where(chance("id")[0] > 0.5).select(chance("id")),
        rows.selectExpr("chance(id) AS y").where("y[0] > 0.5"),
    ):
        values = [row[0][0] for row in kept.collect()]
        assert 20 < len(values) < 100
        assert min(values) > 0.5
    assert rows.select(chance("id")).collect() != rows.select(chance("id")).collect()


def test_a_result_is_exploded_after_one_run(spark, backend, tmp_path):
    """An answer is empty half of the time, and Spark's copy of the call drops such a row."""
    body = """r = RandomUniformLike(x)  half = Constant<value_float=0.5>()  big = Greater(r, half)
        flat = Constant<value_ints=[-1]>()  keep = Reshape(big, flat)
        y = Compress<axis=1>(r, keep)"""
    graph = new_graph(tmp_path, body, "float[1, 1]", "float[1, k]")
    results = spark.range(200).select(Predictor(graph, backend=backend)("id").alias("y"))
    exploded = results.select(F.explode("y"))
    assert 75 < len(exploded.collect()) < 125  # Two runs would leave about 50.
    if backend == "python" and spark_version(spark) >= (4, 2):
        assert exploded._jdf.queryExecution().executedPlan().toString().count("EvalPython") == 1


def test_recent_results_keep_the_newest_within_their_bound(tmp_path):
    recent = RecentResults(str(tmp_path / "recent.db"), capacity=10_000)
    keys = [b"%d" % number for number in range(100)]
    for key in keys:
        recent.offer_all([(key, key.ljust(900))] * 2)
    assert recent.get_all(keys) == [None] * 90 + [key.ljust(900) for key in keys[90:]]
    unusable = RecentResults(str(tmp_path / "missing" / "recent.db"))
    unusable.offer_all([(b"key", b"value")])
    assert unusable.get_all([b"key"]) == [None]


def test_many_models_under_when_each_load_once(spark, tmp_path):
    """Each model's files are gone after its first row, so a second load would fail."""
    folders = [models.colour_model(tmp_path / str(i), license=f"when {i}") for i in range(7)]
    predictors = [sparkdeep.Classifier(folder, backend="jvm") for folder in folders]
    graphs = [sparkdeep.fetch(folder) / "model.onnx" for folder in folders]
    calls = [F.when(F.col("id") % 7 == i, each("content")) for i, each in enumerate(predictors)]
    labels = table(spark, [plain("red")] * 28).select(F.coalesce(*calls)[0].label)
    before = JvmBackend(spark).model_rows()
    assert labels.collect() == [("red",)] * 28
    for graph in graphs:
        graph.unlink()
    assert labels.select("*").collect() == [("red",)] * 28
    assert JvmBackend(spark).model_rows() - before == 2 * 28


def test_a_python_worker_keeps_every_model_of_the_running_query(spark, tmp_path):
    folders = [models.colour_model(tmp_path / str(i), license=f"query {i}") for i in range(7)]
    predictors = [sparkdeep.Classifier(folder, backend="python") for folder in folders]
    graphs, red = [sparkdeep.fetch(folder) / "model.onnx" for folder in folders], plain("red")

    def labels_before_and_after_the_files_go(_):
        for _ in range(2):
            yield from (each.predict([red])[0][0].label for each in predictors)
            for graph in graphs:
                graph.unlink(missing_ok=True)

    task = spark.sparkContext.parallelize([0], 1)
    assert task.mapPartitions(labels_before_and_after_the_files_go).collect() == ["red"] * 14
