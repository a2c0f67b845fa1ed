"""Models of both images and text, and the user's own labels."""

import json

import numpy as np
import pytest
from pyspark.errors import AnalysisException

import models
import sparkdeep
from images import apply, plain, table
from sparkdeep.models import disk
from sparkdeep.predictors import with_labels
from tensors import column


def unit(*values):
    return np.array(values) / np.linalg.norm(values)


def test_one_embedder_takes_images_and_texts(spark, backend, towers):
    embed = sparkdeep.Embedder(towers, backend=backend)
    assert apply(spark, embed, [plain("lime"), b"red", None]) == [[0, 1, 0], None, None]
    *found, null = column(spark, embed, ["a red one", "green " * 20, None], "string")
    np.testing.assert_allclose(found, [unit(1, 0, 0.05), (0, 1, 0)], atol=1e-6)
    assert (null, embed.backend) == (None, backend)
    mixed = embed.predict([plain("red"), "red " * 8, None, plain("blue"), "green " * 8])
    assert mixed == [[1, 0, 0], [1, 0, 0], None, [0, 0, 1], [0, 1, 0]]
    with pytest.raises(AnalysisException, match=r"takes an image .* or a text"):
        spark.range(1).select(embed("id"))


@pytest.mark.parametrize(("unused", "value"), [("text.onnx", plain("red")), ("model.onnx", "red")])
def test_a_job_loads_only_the_tower_that_it_uses(spark, backend, tmp_path, unused, value):
    model = models.two_towers(tmp_path, license=f"{backend} without {unused}")
    embed = sparkdeep.Embedder(model, backend=backend)
    (embed._function.model.source.folder / unused).unlink()
    kind = "string" if isinstance(value, str) else "binary"
    assert np.argmax(column(spark, embed, [value], kind)[0]) == 0


def test_probabilities_are_a_softmax_over_the_labels(spark, backend, towers):
    labels = ["blue", "red", "green or red"]
    classify = sparkdeep.Classifier(towers, labels=labels, template="{}", backend=backend)
    (found,) = apply(spark, classify, [plain("red")])
    assert classify.backend == backend
    powers = np.exp(10 * np.array([0, unit(1, 0, 0.07)[0], unit(1, 1, 0.05)[0]]))
    assert [(each["index"], each.label) for each in found] == [(i, labels[i]) for i in (1, 2, 0)]
    expected = (powers / powers.sum())[[1, 2, 0]]
    np.testing.assert_allclose([each.probability for each in found], expected, rtol=1e-5)


def test_ten_thousand_labels_go_to_executors_as_vectors(spark, backend, towers):
    labels = [*(f"blue {number}" for number in range(9_999)), "green"]
    classify = sparkdeep.Classifier(towers, 1, labels=labels, backend=backend)
    assert apply(spark, classify, [plain("lime")])[0][0][:2] == (9_999, "green")
    assert disk.names(with_labels(towers, labels, None)[0].folder) == [
        "model.onnx",
        "sparkdeep.json",
    ]


def test_scala_makes_the_same_classifier(spark, towers):
    assert sparkdeep.Embedder(towers).backend == "jvm"
    scala = spark._jvm.sparkdeep.SparkDeep.classifier(str(towers), models.COLOURS, "{} and red")
    scala.register("own_labels")
    own = sparkdeep.Classifier(towers, labels=models.COLOURS, template="{} and red")
    photos = table(spark, [plain("purple")]).select("content", own("content").alias("y"))
    ((python, jvm),) = photos.selectExpr("y", "own_labels(content)").collect()
    assert [each.label for each in jvm] == ["blue", "red", "green"]
    np.testing.assert_allclose([each[2] for each in jvm], [each[2] for each in python], rtol=1e-5)


def test_a_stage_uses_its_own_tower(spark, towers):
    rows = spark.createDataFrame([(plain("red"), "green " * 8)], "content binary, text string")
    for stage, own, other, expected in [
        (sparkdeep.DeepImageFeaturizer, "content", "text", [1, 0, 0]),
        (sparkdeep.DeepTextFeaturizer, "text", "content", [0, 1, 0]),
    ]:
        featurizer = stage(inputCol=own, outputCol="y", modelName=towers)
        assert list(featurizer.transform(rows).first().y) == expected
        with pytest.raises(sparkdeep.InputError, match=f"takes .*, but {other} is"):
            featurizer.setInputCol(other).transform(rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": []}, "a list of one or more names"),
        ({"labels": {"red": "a red thing"}}, "a list of one or more names"),
        ({"labels": "red"}, "a list of one or more names"),
        ({"labels": ["red", " "]}, "a list of one or more names"),
        ({"labels": ["red", "blue", "red"]}, "'red' twice"),
        ({"labels": ["red"], "template": "a photo"}, "template needs {}"),
        ({"template": "a {}"}, "Pass labels"),
    ],
)
def test_wrong_labels(towers, options, message):
    with pytest.raises(ValueError, match=message):
        sparkdeep.Classifier(towers, **options)


def test_wrong_models(towers, colours, tmp_path):
    with pytest.raises(sparkdeep.ModelError, match="give yours to Classifier, as labels"):
        sparkdeep.Classifier(towers)
    with pytest.raises(sparkdeep.ModelError, match="both images and text, such as SigLIP"):
        sparkdeep.Classifier(colours, labels=["a", "b"])
    with pytest.raises(TypeError, match="Give your classes as labels="):
        sparkdeep.Classifier(towers, ["a", "b"])
    text = json.loads((towers / "sparkdeep.json").read_text())["text"]
    with pytest.raises(sparkdeep.ModelError, match="both towers must give only features"):
        sparkdeep.Embedder(models.two_towers(tmp_path, text=text | {"pooling": "mean"}))


def test_what_would_lose_a_tower_or_a_head_is_refused(towers, patches, tmp_path):
    for model in (towers, patches):
        with pytest.raises(sparkdeep.ModelError, match="takes no detector or model of two towers"):
            sparkdeep.quantize(model, [], tmp_path)
        with pytest.raises(sparkdeep.ModelError, match="Use it as it is"):
            sparkdeep.convert(model, tmp_path)
