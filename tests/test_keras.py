"""`convert` from Keras and TensorFlow, and `KerasImageEstimator`, with the real libraries."""

import numpy as np
import pytest
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions as F

import sparkdeep
from images import labelled, plain
from tensors import random
from test_convert import check

pytestmark = pytest.mark.slow

RED = np.tile(np.float32([1, -1, -1]), (1, 8, 8, 1))


@pytest.fixture(scope="module")
def keras(spark):
    import keras

    keras.utils.set_random_seed(0)
    return keras


def small_network(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((8, 8, 3)),
            layers.DepthwiseConv2D(3),
            layers.GlobalAveragePooling2D(name="pool"),
            layers.Dense(2, activation="softmax"),
        ]
    )


@pytest.mark.parametrize("kind", ["live", "keras", "h5", "Keras 2's h5"])
def test_keras_image_models(keras, tmp_path, kind):
    if "2" in kind:
        import tf_keras as keras
    source = net = small_network(keras)
    if kind != "live":
        net.save(source := tmp_path / f"net.{kind.split()[-1]}")
    folder = sparkdeep.convert(
        source, tmp_path / "out", preprocessing="tf", labels=["a", "b"], features="pool"
    )
    check(folder, [plain("red")], net(RED), outputs="scores")
    check(folder, [plain("red")], net.layers[1](net.layers[0](RED)), sparkdeep.Embedder)


def test_a_keras_model_of_named_inputs_and_its_saved_model(keras, tmp_path):
    inputs = {"wide": keras.Input((1200,), name="wide"), "age": keras.Input((1,), name="age")}
    joined = keras.layers.Concatenate()([keras.layers.Dense(3)(inputs["wide"]), inputs["age"]])
    net = keras.Model(inputs, {"score": keras.layers.Dense(1)(joined), "joined": joined})
    net.export(tmp_path / "saved", verbose=False)
    wide = random(1, 1200)
    expected = net({"wide": wide, "age": np.ones((1, 1))})["score"]
    for name, source in (("live", net), ("files", tmp_path / "saved")):
        folder = sparkdeep.convert(source, tmp_path / name)
        assert (folder / "sparse.onnx").exists()
        for row in (wide[0], dict(enumerate(wide[0]))):
            check(folder, [{"wide": row, "age": 1}], expected, outputs="score")


def test_a_frozen_graph(keras, tmp_path):
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2], name="x")
        tf.nn.relu(tf.matmul(x, [[1.0, -1.0], [2.0, -2.0]], name="product"), name="y")
    (tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    check(
        sparkdeep.convert(tmp_path / "frozen.pb", tmp_path / "y"),
        [{"x": [1, 1]}],
        [[3, 0]],
        outputs="y",
    )
    inner = sparkdeep.convert(
        tmp_path / "frozen.pb", tmp_path / "inner", output_names=["product:0"]
    )
    check(inner, [[1, 1]], [[3, -3]])


@pytest.fixture
def estimator(keras, tmp_path):
    small_network(keras).save(tmp_path / "net.keras")
    return sparkdeep.KerasImageEstimator(
        inputCol="content",
        outputCol="probability",
        predictionCol="prediction",
        modelFile=tmp_path / "net.keras",
        preprocessing="tf",
        kerasLoss="categorical_crossentropy",
        kerasOptimizer={"class_name": "Adam", "config": {"learning_rate": 0.1}},
    )


@pytest.mark.thorough
def test_a_search_trains_each_setting_in_a_task(spark, estimator, tmp_path):
    photos = labelled(spark, 24)
    fits = [{"epochs": 0}, {"epochs": 8, "batch_size": 8}]
    grid = ParamGridBuilder().addGrid(estimator.kerasFitParams, fits).build()
    evaluator = MulticlassClassificationEvaluator(metricName="logLoss")
    search = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=1
    )
    found = search.fit(photos)
    assert found.avgMetrics[1] < 0.1 < found.avgMetrics[0]
    assert isinstance(found.bestModel, sparkdeep.DeepImagePredictor)

    found.save(str(tmp_path / "search"))
    best = CrossValidatorModel.load(str(tmp_path / "search")).bestModel
    for backend in ("jvm", "python"):
        assert best.setBackend(backend).transform(photos).where("prediction = label").count() == 24
    in_scala = spark._jvm.sparkdeep.stages.DeepImagePredictor.load(
        str(tmp_path / "search/bestModel")
    )
    assert in_scala.transform(photos._jdf).where("prediction = label").count() == 24


def test_what_the_estimator_refuses(spark, estimator):
    never = F.raise_error("collected").cast("binary")
    many = spark.range(12_000_000).select(never.alias("content"), F.lit(0).alias("label"))
    with pytest.raises(sparkdeep.InputError, match=r"train on 11,184,810 images .* got 12,000,000"):
        estimator.fit(many)
    bad = spark.createDataFrame([(b"", 0)], "content binary, label int")
    with pytest.raises(sparkdeep.InputError, match=r"the file is empty\. Set handleInvalid"):
        estimator.fit(bad)
    with pytest.raises(sparkdeep.InputError, match="no images to train on"):
        estimator.fit(bad, {estimator.handleInvalid: "skip"})
