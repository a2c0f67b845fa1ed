"""What `test_connect.py` runs as a client, in a process that has no JVM."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pyspark.errors import AnalysisException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import sparkdeep
from images import plain
from sparkdeep.backends.driver.connect import ConnectBackend
from tensors import identity
from text_models import entailment, name_tagger, overlap_counter

BACKEND = os.environ["EXPECTED_BACKEND"]


@pytest.fixture(scope="module")
def spark():
    return SparkSession.builder.getOrCreate()


@pytest.fixture
def photos(spark, tmp_path):
    for name in ("red", "blue"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.PNG").write_bytes(plain(name))
    return sparkdeep.read_images(tmp_path)


def test_predictors(spark, photos, colours, tmp_path):
    classify = sparkdeep.Classifier(colours)
    assert classify.backend == BACKEND
    labelled = photos.select(classify("content"))
    assert labelled.columns == [f"{colours}(content)"]
    assert ("EvalPython" in labelled._explain_string()) == (BACKEND == "python")
    assert classify.predict([plain("red"), None])[0][0].label == "red"
    expected = [("blue", "blue"), ("red", "red")]
    assert sorted(photos.select("folder", classify("content")[0].label).collect()) == expected
    classify.register("colour")
    by_path = photos.select("folder", sparkdeep.read_file("path").alias("again"))
    assert sorted(by_path.selectExpr("folder", "colour(again)[0].label").collect()) == expected
    with pytest.raises(AnalysisException, match="An image is a binary column"):
        photos.select(classify("path")).collect()
    with pytest.raises(sparkdeep.NoImagesError):
        sparkdeep.read_images(tmp_path / "gone")
    assert "blue" in sparkdeep.show(photos)._repr_html_()


def test_every_kind_of_function(spark, photos, colours, tmp_path):
    before = spark.sql("SET").collect()
    pixels = sparkdeep.decode_image(sparkdeep.try_read_file("path").content)
    both = sparkdeep.Predictor(colours, ["features", "error"])(pixels)
    words = F.size(sparkdeep.Embedder("MiniLM")("folder"))
    numbers = sparkdeep.Predictor(identity(tmp_path / "m.onnx", "float[n, 2]"))(F.lit(1), F.lit(2))
    result = photos.where("folder = 'red'").select(
        both, words, numbers, sparkdeep.image_error("content")
    )
    assert result.collect() == [(([1, 0, 0], None), 384, [1, 2], None)]
    assert ("EvalPython" in result._explain_string()) == (BACKEND == "python")
    on_python = sparkdeep.Classifier(colours, backend="python")
    assert photos.where(on_python("content")[0].label == F.col("folder")).count() == 2
    stream = sparkdeep.read_images(tmp_path / "red", stream=True)
    writer = stream.select(sparkdeep.Classifier(f"file:{colours}")("content")[0].label).writeStream
    writer.format("memory").queryName("seen").trigger(availableNow=True).start().awaitTermination()
    assert spark.table("seen").collect() == [("red",)]
    assert spark.sql("SET").collect() == before
    if BACKEND == "python":
        with pytest.raises(sparkdeep.BackendError, match="not on the classpath"):
            sparkdeep.Classifier(colours, backend="jvm")("content")


def test_no_file_is_lost(spark, tmp_path):
    (tmp_path / "in").mkdir()
    files = {"_DSC0001.JPG": b"1", "empty.jpg": b""}
    for name, data in files.items():
        (tmp_path / "in" / name).write_bytes(data)
    expected = [(f"file:{tmp_path}/in/{name}", "in", data) for name, data in files.items()]
    assert sparkdeep.read_images(tmp_path / "in").collect() == expected
    writer = sparkdeep.read_files(tmp_path / "in", stream=True).writeStream.format("memory")
    writer.queryName("arrived").trigger(availableNow=True).start().awaitTermination()
    assert sorted(spark.table("arrived").collect()) == expected
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("b.jpg", b"2")
    assert sparkdeep.read_images(tmp_path / "a.zip").first().content == b"2"


def test_detect_crop_and_search(spark, photos, patches, towers):
    embed = sparkdeep.Embedder(towers)
    objects = photos.select("*", F.inline(sparkdeep.Detector(patches)("content")))
    crops = objects.select(
        "path", "label", embed(sparkdeep.crop_image("content", "box")).alias("v")
    )
    texts = spark.createDataFrame([("red",), ("blue",)], ["text"]).withColumn("v", embed("text"))
    found = sparkdeep.nearest(texts, crops, "v", "v", 1)
    assert sorted(found.select("query.text", "match.label").collect()) == [
        ("blue",) * 2,
        ("red",) * 2,
    ]
    assert ConnectBackend(spark).on_disk(texts).collect() == texts.collect()  # For Spark 3.5.
    assert "2 queries" in sparkdeep.show(found).html
    classify = sparkdeep.Classifier(towers, labels=["red", "blue"])
    assert photos.where(classify("content")[0].label == F.col("folder")).count() == 2


def test_sql_detects_crops_and_takes_labels(spark, photos, patches, towers):
    photos.createOrReplaceTempView("photos")
    query = """SELECT label,
        classify(crop_image(content, box), :towers, array('red', 'blue'), '{}', 1),
        size(detect(content, :patches, 0.65)), size(classify(content, :towers, array('a', 'red')))
        FROM photos, LATERAL inline(detect(content, :patches))"""
    rows = sorted(spark.sql(query, {"towers": str(towers), "patches": str(patches)}).collect())
    assert [(label, [each.label for each in y], *rest) for label, y, *rest in rows] == [
        ("blue", ["blue"], 0, 2),
        ("red", ["red"], 1, 2),
    ]


def test_chunks_are_ranked(spark, tmp_path):
    model = overlap_counter(tmp_path)
    chunks = spark.range(1).select(F.inline(sparkdeep.chunk_text(F.lit("a b. c d."), model, 5)))
    ranked = chunks.select("text", sparkdeep.Reranker(model)(F.lit("d"), "text"))
    assert ranked.collect() == [("a b. ", 0), ("c d.", 1)]


def test_sql_has_the_functions_of_text(spark, tmp_path):
    makers = {"ranker": overlap_counter, "tagger": name_tagger, "entails": entailment}
    models = {name: str(make(tmp_path / name)) for name, make in makers.items()}
    query = """SELECT rerank('b', text, :ranker), tag(text, :tagger).text,
        classify(text, :entails, array('b', 'paris'), 1)[0].label
        FROM (SELECT inline(chunk_text('a b. in Paris.', :ranker, 5)))"""
    assert spark.sql(query, models).collect() == [(1, [], "b"), (0, ["Paris"], "paris")]
    with pytest.raises(Exception, match="has no prompt 'query'"):
        spark.sql("SELECT embed('a', 'MiniLM', 'query')").collect()


def test_sql_reads_files(spark):
    query = "SELECT read_file('data:,a'), try_read_file('gone', 2.5).error"
    assert spark.sql(query).collect() == [(b"a", "gone is missing")]


def test_stages(spark, photos, colours, tmp_path):
    featurizer = sparkdeep.DeepImageFeaturizer(
        inputCol="content", outputCol="features", modelName=colours
    )
    labelled = photos.withColumn("label", (F.col("folder") == "red").cast("double"))
    fitted = Pipeline(stages=[featurizer, LogisticRegression(maxIter=3)]).fit(labelled)
    assert fitted.transform(labelled).where("prediction = label").count() == 2
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert loaded.transform(labelled).where("prediction = label").count() == 2
    for _ in range(2):
        featurizer.write().overwrite().save(str(tmp_path / "stage"))
    with pytest.raises(FileExistsError):
        featurizer.save(str(tmp_path / "stage"))
    assert sparkdeep.DeepImageFeaturizer.load(str(tmp_path / "stage")).uid == featurizer.uid
    released = PipelineModel.load(str(Path(__file__).parent / "saved/format-1-other-stages"))
    assert len(released.stages) == 3
    predictor = sparkdeep.DeepImagePredictor(inputCol="content", outputCol="y", modelName=colours)
    decoded = predictor.setDecodePredictions(True).transform(photos)
    assert decoded.where("y[0].description = folder").count() == 2
    rows = spark.createDataFrame([(Vectors.sparse(2, {1: 3}),)], ["x"])
    copy = sparkdeep.TensorTransformer(modelName=identity(tmp_path / "m.onnx", "float[n, 2]"))
    assert copy.transform(rows).first().y == [0, 3]


def test_sql_alone_runs_on_the_servers_jvm(spark, photos, colours):
    photos.createOrReplaceTempView("photos")
    query = "SELECT folder, classify(content, :model, 2) AS y, image_error(content) FROM photos"
    result = spark.sql(query, {"model": str(colours)})
    assert [(len(y), y[0].label == folder, error) for folder, y, error in result.collect()] == [
        (2, True, None)
    ] * 2
    assert "SparkDeep" in spark.sql(f"EXPLAIN {query}", {"model": str(colours)}).first()[0]
    (vector,) = spark.sql("SELECT embed('a cat', 'MiniLM')").first()
    text = spark.range(1).select(sparkdeep.Embedder("MiniLM")(F.lit("a cat")))
    np.testing.assert_allclose(vector, text.first()[0], atol=1e-5)
    for call, message in [
        ("classify(content, folder)", "with constants"),
        ("embed(content, 'none')", "no model"),
    ]:
        with pytest.raises(Exception, match=message):
            spark.sql(f"SELECT {call} FROM photos").collect()
