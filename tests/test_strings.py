"""String tensors hold real UTF-8, whatever the characters."""

import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import sparkdeep
from sparkdeep.backends.driver.jars import jars
from tensors import column, plain_onnxruntime, write

WORDS = ["👍", "👍 good", "a\0b", "a", "\0", "", "grün", "𠮷野家"]
STRING, FLOAT, INT64 = TensorProto.STRING, TensorProto.FLOAT, TensorProto.INT64


def ml_model(folder, operator, x, outputs, **attributes):
    """A graph of one `ai.onnx.ml` operator. `x` and `outputs` give elements and shapes."""
    node = helper.make_node(operator, ["x"], list(outputs), domain="ai.onnx.ml", **attributes)
    graph = helper.make_graph(
        [node],
        "g",
        [helper.make_tensor_value_info("x", *x)],
        [helper.make_tensor_value_info(name, *spec) for name, spec in outputs.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), folder / "m.onnx")
    return folder / "m.onnx"


def test_a_one_hot_encoder_knows_every_word(spark, backend, tmp_path):
    outputs = {"y": (FLOAT, ["n", len(WORDS)])}
    model = ml_model(tmp_path, "OneHotEncoder", (STRING, ["n"]), outputs, cats_strings=WORDS)
    found = column(spark, sparkdeep.Predictor(model, backend=backend), [*WORDS, "👎"], "string")
    assert found == np.eye(len(WORDS) + 1, len(WORDS)).tolist()


def test_labels_come_out_whole_in_two_dimensions(spark, backend, tmp_path):
    labels = {"keys_int64s": range(len(WORDS)), "values_strings": WORDS}
    outputs = {"y": (STRING, ["n", 2])}
    model = ml_model(tmp_path, "LabelEncoder", (INT64, ["n", 2]), outputs, **labels)
    pairs = [[i, len(WORDS) - 1 - i] for i in range(len(WORDS))]
    found = column(spark, sparkdeep.Predictor(model, backend=backend), pairs, "array<long>")
    assert found == [[WORDS[i] for i in pair] for pair in pairs]


def test_a_classifier_names_its_class(spark, backend, tmp_path):
    model = ml_model(
        tmp_path,
        "LinearClassifier",
        (FLOAT, ["n", 1]),
        {"label": (STRING, ["n"]), "scores": (FLOAT, ["n", 2])},
        classlabels_strings=["👎 bad", "👍 good"],
        coefficients=[-1.0, 1.0],
        intercepts=[0.0, 0.0],
    )
    predict = sparkdeep.Predictor(model, backend=backend)
    found = column(spark, predict, [[1.0], [-1.0]], "array<float>")
    assert [row.label for row in found] == ["👍 good", "👎 bad"]


@pytest.fixture(scope="module")
def doubling(backend, tmp_path_factory):
    """A predictor that doubles each string, and plain ONNX Runtime on the same graph."""
    graph = "(string[n, k] x) => (string[n, k] y) { y = StringConcat(x, x) }"
    model = write(tmp_path_factory.mktemp("doubling") / "m.onnx", graph, opset=20)
    return sparkdeep.Predictor(model, backend=backend), plain_onnxruntime(model)


texts = st.text(st.characters(codec="utf-8") | st.sampled_from("\0👍\uffff\U00010000"))


@given(rows=st.lists(st.lists(texts, min_size=1, max_size=3), min_size=1, max_size=5))
@example(rows=[[""]])
@example(rows=[["ends in NUL\0", "👍" * 100_000]])
def test_any_strings_give_what_plain_onnxruntime_does(doubling, rows):
    predictor, plain = doubling
    wanted = [plain(x=np.array(row, object))[0].tolist() for row in rows]
    assert wanted == [[text * 2 for text in row] for row in rows]
    assert list(predictor.predict(rows)) == wanted


def test_the_bundle_keeps_jna_off_the_classpath():
    """There, DJL would start it for every text model, and it could hide a user's own version."""
    with zipfile.ZipFile(jars("4", "2.13")[1]) as bundle:
        found = [name for name in bundle.namelist() if name.endswith("com/sun/jna/Native.class")]
    assert found == ["sparkdeep/jna/com/sun/jna/Native.class"]
