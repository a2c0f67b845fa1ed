"""The Python backend among the user's own UDFs and settings, with the jars and without them."""

from collections.abc import Iterator

import pandas as pd
import pytest
from pyspark import TaskContext
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F

import sparkdeep
from images import plain, table
from sparkdeep.backends.driver import choice
from tensors import identity, write


@pytest.fixture(params=[True, False], ids=["jars", "no jars"])
def has_jars(request, spark, monkeypatch):
    def refuse(spark):
        raise sparkdeep.BackendError("The jars cannot load.")

    if not request.param:
        monkeypatch.setattr(choice, "jar_backend", refuse)
    monkeypatch.setattr(spark, "_sparkdeep_udf_worked_with_jars", set(), raising=False)
    return request.param


def test_the_users_batches_and_settings_stay_as_they_are(spark, colours, has_jars):
    def batch_rows(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (pd.Series([len(batch)] * len(batch)) for batch in batches)

    before, own = spark.sql("SET").collect(), F.pandas_udf(batch_rows, "int")
    large = F.when(F.col("id") >= 0, F.lit(plain("red") + bytes(1 << 20)))
    photos = spark.range(30, numPartitions=1).select(large.alias("content"))
    pixels = sparkdeep.decode_image("content", backend="python")
    label = sparkdeep.Classifier(colours, backend="python")(pixels)[0].label
    below = photos.select("content", own("content").alias("below"))
    above = own(F.when(label == "red", F.col("content")))
    assert below.select("below", label, above).collect() == [(30, "red", 30)] * 30
    assert spark.sql("SET").collect() == before


def test_the_properties_that_local_tasks_share_are_not_written(spark, colours):
    """One that is added while another task sends them to its worker would hang that worker."""
    key = "spark.sql.execution.arrow.maxBytesPerBatch"
    labels = table(spark, [plain("red")] * 2).select(
        sparkdeep.Classifier(colours, backend="python")("content")
    )
    assert labels.rdd.map(lambda _: TaskContext.get().getLocalProperty(key)).collect() == [None] * 2


def test_a_platform_that_refuses_settings(spark, colours, monkeypatch, tmp_path, has_jars):
    def refuse(self, key, *_):
        if key == "spark.sql.stackTracesInDataFrameContext":  # PySpark's own, for any column.
            return "1"
        raise PySparkException(f"Configuration {key} is not available.")

    (tmp_path / "red.png").write_bytes(plain("red"))
    for method in ("get", "set"):
        monkeypatch.setattr(type(spark.conf), method, refuse)
    stage = sparkdeep.DeepImageFeaturizer(
        inputCol="content", outputCol="y", modelName=colours, backend="python"
    )
    result = stage.transform(sparkdeep.read_images(tmp_path)).select("y")
    monkeypatch.undo()
    assert list(result.first()[0]) == [1, 0, 0]


def test_tensors_and_structs_come_in_batches(spark, tmp_path, has_jars):
    text = """(float[n, 1] x) => (float[n, 1] y, float[n, 1] z) { y = Identity(x) z = Neg(x) }"""
    predict = sparkdeep.Predictor(write(tmp_path / "m.onnx", text), backend="python")
    predict.register("both")
    rows = spark.createDataFrame([(float("nan"),), (None,), (2.0,)], "x double").coalesce(1)
    for result in (rows.select(predict("x")), rows.selectExpr("both(x)")):
        assert "BatchEvalPython" not in result._jdf.queryExecution().executedPlan().toString()
        found = [str(row[0]) for row in result.collect()]
        assert found == ["Row(y=[nan], z=[nan])", "None", "Row(y=[2.0], z=[-2.0])"]


def test_between_the_users_pandas_udfs(spark, tmp_path):
    def doubled(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (batch * 2 for batch in batches)

    spark.udf.register("doubled", F.pandas_udf(doubled, "double"))
    graph = identity(tmp_path / "m.onnx", "double[n]")
    sparkdeep.Predictor(graph, backend="python").register("same")
    assert spark.range(3).selectExpr("doubled(same(doubled(id)))").collect() == [(0,), (4,), (8,)]


def test_names_and_errors_hold_no_internal_sql(spark, colours, has_jars):
    rows = table(spark, [plain("red")])
    names, errors = [], []
    for backend in ("python", "jvm" if has_jars else "auto"):
        classify = sparkdeep.Classifier(colours, backend=backend)
        pixels = sparkdeep.decode_image("content", backend)
        names.append(rows.select(classify(pixels), classify("content")[0].label).columns)
        with pytest.raises(AnalysisException if has_jars else Exception) as caught:
            rows.select(classify("id")).collect()
        errors.append(str(caught.value))
    expected = [f"{colours}(decode_image(content))", f"{colours}(content)[0].label"]
    assert names == [expected] * 2
    assert "turns paths into bytes), but this is bigint" in errors[0]
    assert "FIELD_NOT_FOUND" not in errors[0]
    if has_jars:
        assert errors[0].partition(";")[0] == errors[1].partition(";")[0]
