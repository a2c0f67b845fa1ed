"""What predictors give, on both backends."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper
from pyspark.errors import AnalysisException
from pyspark.sql import Row
from pyspark.sql import functions as F

import models
import sparkdeep
from images import apply, encode, noise, plain, table
from sparkdeep.backends.driver.jvm import JvmBackend
from sparkdeep.backends.worker.gpu_batches import in_threads

RED, GREEN, BLUE = (plain(colour) for colour in ((255, 0, 0), (0, 255, 0), (0, 0, 255)))
SURE = np.exp(10) / (np.exp(10) + 2)


def best(results):
    return [labels and labels[0].label for labels in results]


def test_the_backend_that_was_asked_for_runs(spark, backend, colours):
    classify = sparkdeep.Classifier(colours, backend=backend)
    before = JvmBackend(spark).model_rows()
    assert best(apply(spark, classify, [RED, BLUE])) == best(classify.predict([RED, BLUE]))
    assert classify.backend == backend
    assert JvmBackend(spark).model_rows() - before == (4 if backend == "jvm" else 0)


def test_auto_is_the_jvm(spark, colours):
    assert sparkdeep.Classifier(colours).backend == "jvm"


def test_classes_come_best_first_with_ties_by_index(spark, backend, colours):
    result = table(spark, [GREEN]).select(sparkdeep.Classifier(colours, backend=backend)("content"))
    assert result.columns == [f"{colours}(content)"]
    assert result.dtypes[0][1] == "array<struct<index:int,label:string,probability:float>>"
    labels = result.first()[0]
    assert [(c["index"], c.label) for c in labels] == [(1, "green"), (0, "red"), (2, "blue")]
    assert [c.probability for c in labels] == pytest.approx([SURE, *[(1 - SURE) / 2] * 2])
    assert sparkdeep.Classifier(colours, 2, backend=backend).predict([GREEN]) == [labels[:2]]


@pytest.mark.parametrize(
    ("activation", "expected"),
    [("sigmoid", [1 / (1 + np.exp(-10)), 0.5, 0.5]), ("none", [10, 0, 0])],
)
def test_activations(backend, tmp_path, activation, expected):
    model = models.colour_model(tmp_path, activation=activation, labels=None)
    (result,) = sparkdeep.Predictor(model, backend=backend).predict([RED])
    assert result.scores == pytest.approx(expected)
    assert [c.label for c in result.labels] == ["0", "1", "2"]


def test_embedding_length(spark, backend, colours, tmp_path):
    files = [plain((255, 255, 0)), plain("black")]
    unit = models.colour_model(tmp_path, normalize=True)
    for model, asked, value in [
        (colours, None, 1),
        (colours, True, 0.5**0.5),
        (unit, None, 0.5**0.5),
        (unit, False, 1),
    ]:
        vectors = apply(spark, sparkdeep.Embedder(model, asked, backend=backend), files)
        np.testing.assert_allclose(vectors, [[value, value, 0], [0, 0, 0]], rtol=1e-6)


def test_outputs(spark, backend, colours):
    def run(outputs):
        predict = sparkdeep.Predictor(colours, outputs, backend=backend)
        results = apply(spark, predict, [RED, b"", None])
        assert predict.predict([RED, b"", None]) == results
        return results

    assert run("features") == [[1, 0, 0], None, None]
    assert run("error") == [None, "the file is empty", None]
    assert run(["features"]) == [Row(features=[1, 0, 0]), None, None]
    assert run(["error", "features"]) == [(None, [1, 0, 0]), ("the file is empty", None), None]
    assert list(run(None)[0].asDict()) == ["labels", "scores", "features", "error"]


@pytest.mark.parametrize("rows", [1, 3, 4, 50])
def test_each_row_keeps_its_answer(spark, backend, colours, rows):
    """With batches of three, among nulls and bad files, and with empty partitions."""
    files = [[plain((i, 0, 0)), None, b"bad"][i % 7 // 5 + i % 7 // 6] for i in range(rows)]
    expected = [i if i % 7 < 5 else None for i in range(rows)]
    embed = sparkdeep.Embedder(colours, batch_size=3, backend=backend)
    for partitions in (1, 5):
        vectors = apply(spark, embed, files, partitions)
        assert [vector and round(vector[0] * 255) for vector in vectors] == expected


def test_nulls_alone(spark, backend, colours):
    classify = sparkdeep.Classifier(colours, backend=backend)
    assert apply(spark, classify, [None] * 5000) == [None] * 5000
    assert spark.range(1).select(classify(F.lit(None))).first()[0] is None
    assert classify.predict([]) == []


def test_sql(spark, backend, colours):
    sparkdeep.Predictor(colours, ["labels"], backend=backend).register("colour")
    table(spark, [RED, None, BLUE]).createOrReplaceTempView("photos")
    query = "SELECT colour(content).labels[0].label, colour(content) IS NULL FROM photos"
    assert spark.sql(query).collect() == [("red", False), (None, True), ("blue", False)]


def test_rdd(spark, colours):
    classify = sparkdeep.Classifier(colours, batch_size=2)
    rdd = spark.sparkContext.parallelize(enumerate([RED, None, b"", BLUE, GREEN]), 2)
    expected = list(enumerate(classify.predict(rdd.values().collect())))
    assert best(labels for _, labels in expected) == ["red", None, None, "blue", "green"]
    assert rdd.mapPartitions(classify.partition_function).collect() == expected
    assert rdd.mapPartitions(lambda rows: classify.partition_function(rows)).collect() == expected
    with pytest.raises(sparkdeep.BackendError, match="A Python RDD runs in Python"):
        _ = sparkdeep.Classifier(colours, backend="jvm").partition_function


def test_image_structs(spark, backend, tmp_path):
    rgba = noise(9, 12, 4)
    layouts = [(rgba[..., 0], [0]), (rgba[..., :3], [2, 1, 0]), (rgba, [2, 1, 0, 3])]
    rows = [
        Row(
            origin="",
            height=9,
            width=12,
            nChannels=len(order),
            mode=0,
            data=rgba[..., order].tobytes(),
        )
        for _, order in layouts
    ]
    rows += [Row(**rows[0].asDict() | change) for change in ({"height": -1}, {"data": b"short"})]
    schema = (
        "image struct<origin string, height int, width int, nChannels int, mode int, data binary>"
    )
    images = spark.createDataFrame([(row,) for row in [*rows, None]], schema)
    predict = sparkdeep.Predictor(models.input_model(tmp_path), backend=backend)

    results = [row[0] for row in images.select(predict("image")).collect()]
    assert results[:3] == predict.predict([encode(samples) for samples, _ in layouts])
    assert "was not decoded" in results[3].error
    assert "has 5 bytes for 12 x 9 pixels" in results[4].error
    assert results[5] is None
    assert predict.predict([*rows, None]) == results
    vectors = images.select(sparkdeep.Embedder(tmp_path, backend=backend)("image")).collect()
    assert [row[0] for row in vectors] == [result and result.features for result in results]


def test_sparks_own_image_source(spark, backend, colours, tmp_path):
    (tmp_path / "blue.png").write_bytes(BLUE)
    images = spark.read.format("image").load(str(tmp_path))
    labels = images.select(sparkdeep.Classifier(colours, backend=backend)("image")).first()[0]
    assert labels[0].label == "blue"


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (1, 3, 8, 8)},
        {"shape": (2, 3, 8, 8)},
        {"shape": ("n", 8, 8, 3), "preprocessing": {"layout": "NHWC"}},
        {"element": TensorProto.FLOAT16},
        {"element": TensorProto.DOUBLE},
        {"element": TensorProto.UINT8, "preprocessing": {"std": [0.0039216] * 3}},
        {"order": (2, 1, 0), "preprocessing": {"channel_order": "BGR"}},
        {"external": True},
    ],
    ids=str,
)
def test_kinds_of_graph(spark, backend, tmp_path, options):
    predict = sparkdeep.Predictor(models.colour_model(tmp_path, **options), backend=backend)
    results = apply(spark, predict, [RED, GREEN, BLUE], partitions=1)
    assert best(row.labels for row in results) == models.COLOURS
    assert results[1].features == [0, 255 if "0.0039" in str(options) else 1, 0]


def test_a_scalar_for_each_row(backend, tmp_path):
    node = helper.make_node("ReduceMax", ["x"], ["y"], axes=[1, 2, 3], keepdims=0)
    embed = sparkdeep.Embedder(models.one_node_model(tmp_path, node, features="y"), backend=backend)
    assert embed.predict([RED, plain("black")]) == [[1], [0]]


def test_an_output_that_mixes_rows_is_refused(backend, tmp_path):
    node = helper.make_node("ReduceMax", ["x"], ["y"], axes=[0], keepdims=1)
    embed = sparkdeep.Embedder(models.one_node_model(tmp_path, node, features="y"), backend=backend)
    with pytest.raises(sparkdeep.ModelError, match="first dimension must be the batch"):
        embed.predict([RED, BLUE])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": ("n", 3, 9, 9)}, r"shape \[N, 3, 8, 8\], but takes"),
        ({"features": "pooled"}, "no float output 'pooled', only: logits, features"),
        ({"labels": ["red"]}, "gives 3 scores, but has 1 labels"),
    ],
)
def test_a_graph_unlike_its_description(backend, tmp_path, options, message):
    with pytest.raises(sparkdeep.ModelError, match=message):
        sparkdeep.Classifier(models.colour_model(tmp_path, **options), backend=backend).predict(
            [RED]
        )


def test_a_corrupt_graph_fails_before_any_job(tmp_path):
    (models.colour_model(tmp_path) / "model.onnx").write_bytes(b"version https://git-lfs")
    with pytest.raises(sparkdeep.ModelError, match="could not be loaded"):
        sparkdeep.Classifier(tmp_path)


@pytest.mark.parametrize("column", ["'a.jpg'", "1", "array(1)", "named_struct('data', x'00')"])
def test_a_wrong_column_fails_before_any_job(spark, backend, colours, column):
    with pytest.raises(
        AnalysisException, match="An image is a binary column or Spark's image struct"
    ):
        spark.range(1).select(sparkdeep.Classifier(colours, backend=backend)(F.expr(column)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 0}, "top_k must be"),
        ({"top_k": 1.5}, "top_k must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"device": "tpu"}, "device must be"),
        ({"backend": "java"}, "backend must be"),
        ({"outputs": []}, "each output once"),
        ({"outputs": ["labels", "labels"]}, "each output once"),
        ({"outputs": "boxes"}, "no output 'boxes'. It has: labels, scores, features, error"),
    ],
)
def test_wrong_options(colours, options, message):
    with pytest.raises(ValueError, match=message):
        sparkdeep.Predictor(colours, **options)


@pytest.mark.parametrize(("items", "message"), [(["a.jpg"], "read the file"), (RED, "in a list")])
def test_wrong_items(backend, colours, items, message):
    with pytest.raises(TypeError, match=message):
        sparkdeep.Classifier(colours, backend=backend).predict(items)


def test_a_gpu_never_falls_back(backend, colours):
    with pytest.raises(sparkdeep.BackendError, match=r"onnxruntime.gpu"):
        sparkdeep.Classifier(colours, device="gpu", backend=backend).predict([RED])


def test_models_with_the_same_file_names_stay_apart(spark, backend, tmp_path):
    """Two folders, one of them overwritten and then gone, and more models than the cache keeps."""
    orders = [(0, 1, 2), (1, 0, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)]
    predictors = []
    for i, order in enumerate(orders):
        folder = models.colour_model(tmp_path / str(i % 2), order, external=True)
        predictors.append(sparkdeep.Classifier(folder, backend=backend))
    (tmp_path / "0" / "weights.bin").unlink()
    row = table(spark, [RED]).select(*(classify("content") for classify in predictors)).first()
    assert [labels[0]["index"] for labels in row] == [order.index(0) for order in orders]


def test_several_threads_and_a_pickled_copy(spark, backend, colours):
    classify = pickle.loads(pickle.dumps(sparkdeep.Classifier(colours, backend=backend)))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda file: apply(spark, classify, [file] * 9), [RED, GREEN, BLUE] * 2)
        assert list(map(best, results)) == [[colour] * 9 for colour in models.COLOURS * 2]


def test_a_thousand_large_files_in_one_partition(spark, backend, colours, tmp_path):
    """2.6 GB in all: more than the heap, and more than an Arrow batch can hold."""
    (tmp_path / "large.png").write_bytes(RED + bytes(2_600_000))
    content = sparkdeep.read_file(F.lit(str(tmp_path / "large.png")))
    photos = spark.range(1000, numPartitions=1).select(content.alias("content"))
    labels = sparkdeep.Classifier(colours, backend=backend)("content")
    result = photos.select(labels[0].label.alias("label"), F.length("content").alias("bytes"))
    assert result.collect() == [("red", len(RED) + 2_600_000)] * 1000


def test_batches_for_a_gpu_overlap_and_keep_their_order():
    together = threading.Barrier(2, timeout=20)
    work = (lambda n=n: (together.wait(), n)[1] for n in range(8))
    assert list(in_threads(work, 2)) == list(range(8))
