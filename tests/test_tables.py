"""Models of tables: scalar columns, nulls as NaN, and ZipMap."""

import math
from decimal import Decimal

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from pyspark.errors import AnalysisException
from pyspark.sql import Row
from pyspark.sql import functions as F

import sparkdeep
from sparkdeep import Predictor
from tensors import identity, write

NAN = pytest.approx(math.nan, nan_ok=True)
ROWS = [(1, 2.5, Decimal("0.25")), (None, 1.0, Decimal("3.00")), (4, math.nan, None)]
COLUMNS = "a long, b float, c decimal(4, 2)"


def results(frame, column):
    return [row[0] for row in frame.select(column).collect()]


@pytest.mark.parametrize("shape", ["float[n, 3]", "double[n, w]"])
def test_scalar_columns_feed_one_input_in_order(spark, backend, tmp_path, shape):
    graph, table = identity(tmp_path / "m.onnx", shape), spark.createDataFrame(ROWS, COLUMNS)
    for nulls, expected in [
        ("null", [[1, 2.5, 0.25], None, None]),
        ("nan", [[1, 2.5, 0.25], [NAN, 1, 3], [4, NAN, NAN]]),
    ]:
        predict = Predictor(graph, nulls=nulls, backend=backend)
        predict.register("joined")
        stage = sparkdeep.TensorTransformer(
            modelName=graph, inputCols=["a", "b", "c"], nulls=nulls, backend=backend
        )
        assert results(table, predict("a", "b", "c")) == expected
        assert results(table, predict(x=["a", "b", "c"])) == expected
        assert results(table, F.expr("joined(a, b, c)")) == expected
        assert results(table, F.when(F.rand() < 2, predict("a", "b", "c"))) == expected
        assert results(stage.transform(table), "y") == expected
        assert predict.predict([*table.collect(), None]) == [*expected, None]


def test_each_of_several_inputs_may_take_scalars(spark, backend, tmp_path):
    text = """(int32[n, 2] x, string[n, 2] s, float[n, 1] f) => (int32[n, 2] y, string[n, 2] t,
        float[n, 1] g) { y = Identity(x) t = Identity(s) g = Identity(f) }"""
    predict = Predictor(write(tmp_path / "m.onnx", text), nulls="nan", backend=backend)
    rows = [(1, 2, "é", "🙂", None), (None, 2, "a", "b", 1.0)]
    table = spark.createDataFrame(rows, "a byte, b long, c string, d string, e double")
    expected = [([1, 2], ["é", "🙂"], [NAN]), None]  # Whole numbers have no NaN.
    assert results(table, predict(s=["c", "d"], x=["a", "b"], f="e")) == expected
    assert results(table.limit(1), predict(F.array("a", "b"), "c", "d", "e")) == expected[:1]


def test_nulls_in_arrays_and_maps(spark, backend, tmp_path):
    graph = identity(tmp_path / "m.onnx", "float[n, 2]")
    rows = spark.createDataFrame(
        [([None, 2], {1: None}), (None, None)], "a array<int>, m map<int,float>"
    )
    predict = Predictor(graph, nulls="nan", backend=backend)
    assert rows.select(predict("a"), predict("m")).collect() == [([NAN, 2], [0, NAN]), (None, None)]
    assert predict.predict([[None, 2.0], [1.0, None], None]) == [[NAN, 2], [1, NAN], None]
    with pytest.raises(Exception, match=r'a null inside it\. With nulls="nan"'):
        results(rows, Predictor(graph, backend=backend)("a"))


def test_wrong_columns_and_options(spark, backend, tmp_path, colours):
    predict = Predictor(identity(tmp_path / "m.onnx", "float[n, 3]"), backend=backend)
    with pytest.raises(sparkdeep.InputError, match="'x' takes one column, or 3 of scalars"):
        predict("a", "b")
    with pytest.raises(sparkdeep.InputError, match="or 3 of scalars, not 2"):
        predict(x=["a", "b"])
    with pytest.raises(AnalysisException, match="must be one such value, but this is string"):
        spark.range(1).select(predict("id", "id", F.lit("a")))
    with pytest.raises(ValueError, match="nulls must be"):
        Predictor(colours, nulls="zero")
    with pytest.raises(sparkdeep.ModelError, match="nulls is for models of tensors"):
        Predictor(colours, nulls="nan")


@pytest.mark.parametrize(("classes", "key"), [([7, -3], "bigint"), (["é🙂", "b"], "string")])
def test_a_zip_map_is_a_map(spark, backend, tmp_path, classes, key):
    kind = TensorProto.INT64 if key == "bigint" else TensorProto.STRING
    labels = {"classlabels_int64s" if key == "bigint" else "classlabels_strings": classes}
    number = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(kind, number))
    x, same = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [None, 2]) for n in ("x", "same")
    )
    nodes = [
        helper.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", **labels),
        helper.make_node("Identity", ["x"], ["same"]),
    ]
    graph = helper.make_graph(nodes, "g", [x], [helper.make_value_info("y", maps), same])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), tmp_path / "m.onnx")
    predict = Predictor(tmp_path / "m.onnx", backend=backend)
    rows = [[0.25, 0.75], None, [1.0, 0.0]]
    expected = [row and Row(y=dict(zip(classes, row, strict=True)), same=row) for row in rows]
    found = spark.createDataFrame([(row,) for row in rows], "x array<float>").select(predict("x"))
    assert found.dtypes[0][1] == f"struct<y:map<{key},float>,same:array<float>>"
    assert [row[0] for row in found.collect()] == predict.predict(rows) == expected


def exported(library, features, target):
    """A model with its library's defaults, and its default export."""
    import onnxmltools
    import skl2onnx
    from lightgbm import LGBMClassifier
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    types = [("input", FloatTensorType([None, 4]))]
    if library == "XGBoost":
        model = XGBClassifier().fit(features, target)
        return model, onnxmltools.convert_xgboost(model, initial_types=types)
    if library == "LightGBM":
        model = LGBMClassifier(verbose=-1).fit(features, target)
        return model, onnxmltools.convert_lightgbm(model, initial_types=types)
    model = make_pipeline(SimpleImputer(), RandomForestClassifier(random_state=0))
    return model.fit(features, np.array(list("abc"))[target]), skl2onnx.to_onnx(model, features[:1])


@pytest.mark.slow
@pytest.mark.parametrize("library", ["scikit-learn", "XGBoost", "LightGBM"])
def test_default_exports_give_their_librarys_answers(spark, backend, tmp_path, library):
    random = np.random.default_rng(0)
    features = random.standard_normal((600, 4)).astype(np.float32)
    target = (features[:, 0] > 0).astype(int) + (features[:, 1] > features[:, 2])
    features[random.random(features.shape) < 0.1] = np.nan
    model, graph = exported(library, features[:300], target[:300])
    onnx.save(graph, tmp_path / "m.onnx")
    rows = [[None if math.isnan(x) else x for x in row] for row in features[300:].tolist()]
    table = spark.createDataFrame(rows, "a float, b float, c float, d double")
    predict = Predictor(tmp_path / "m.onnx", nulls="nan", backend=backend)
    labels, chances = zip(*results(table, predict(*table.columns)), strict=True)
    assert list(labels) == model.predict(features[300:]).tolist()
    if library != "XGBoost":  # Its export has no ZipMap.
        chances = [[row[name] for name in model.classes_.tolist()] for row in chances]
    np.testing.assert_allclose(chances, model.predict_proba(features[300:]), atol=1e-5)
