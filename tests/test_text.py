"""Text models, on both backends. `test_catalog.py` holds the pretrained ones to their sources."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.errors import AnalysisException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import functions as F
from tokenizers import Tokenizer

import sparkdeep
from sparkdeep.backends.driver.jvm import JvmBackend
from tensors import column, random, write
from text_models import TOKENIZER, echo

AWKWARD = [
    "",
    " \n\t",
    "🙂 café 👩‍👩‍👧",
    "東京タワーは高い",
    "nul\0and\ufffd\ufffdmore",
    "word " * 2_000_000,
    "x" * 10_000_000,
    " " * 20_000 + "late words",
    "語" * 3_000_000,
]


@pytest.fixture(scope="module")
def embedders(spark):
    return [sparkdeep.Embedder("MiniLM", backend=backend) for backend in ("jvm", "python")]


def test_awkward_texts_agree(spark, embedders):
    before = JvmBackend(spark).model_rows()
    jvm, python = (column(spark, embed, AWKWARD, "string") for embed in embedders)
    assert JvmBackend(spark).model_rows() - before == len(AWKWARD)
    np.testing.assert_allclose(jvm, python, atol=1e-5)
    same = ["", "word " * 254, "late words", "語" * 254]
    for embed in embedders:
        np.testing.assert_allclose(embed.predict(same), [jvm[i] for i in (1, 5, 7, 8)], atol=1e-5)


def test_text_that_is_not_utf8(spark, embedders):
    values = [b"caf\xe9 au lait", b"\xff\xfe\xed\xa0\x80 two", b"cut \xe6\x9d"]
    expected = embedders[0].predict([value.decode(errors="replace") for value in values])
    for embed in embedders:
        found = column(spark, lambda x, f=embed: f(F.col(x).cast("string")), values, "binary")
        np.testing.assert_allclose(found, expected, atol=1e-5)


@given(st.lists(st.text(st.characters(), max_size=12), min_size=1, max_size=4))
def test_any_text_agrees_and_ignores_its_batch(embedders, texts):
    jvm, python = (embed.predict(texts) for embed in embedders)
    np.testing.assert_allclose(jvm, python, atol=1e-5)
    np.testing.assert_allclose(jvm[-1:], embedders[1].predict(texts[-1:]), atol=1e-5)


def test_rows_keep_their_order_in_sql_and_streams(spark, backend, tmp_path):
    embed = sparkdeep.Embedder("MiniLM", backend=backend)
    texts = [None if i % 9 == 4 else f"{i} " + "cat " * (i * 7 % 5) for i in range(40)]
    alone = [embed.predict([text])[0] for text in texts]
    found = column(spark, embed, texts, "string", partitions=1)
    assert [vector is None for vector in found] == [text is None for text in texts]
    np.testing.assert_allclose(list(filter(None, found)), list(filter(None, alone)), atol=1e-5)

    embed.register("embed_text")
    (tmp_path / "a.txt").write_text(texts[1])
    lines = spark.readStream.text(str(tmp_path)).selectExpr("embed_text(value)")
    query = lines.writeStream.format("memory").queryName(f"texts_{backend}")
    query.trigger(availableNow=True).start().awaitTermination()
    np.testing.assert_allclose(spark.table(f"texts_{backend}").first()[0], alone[1], atol=1e-5)


def test_wrong_inputs(spark, backend, colours):
    embed = sparkdeep.Embedder("MiniLM", backend=backend)
    with pytest.raises(AnalysisException, match="A text is a string column, but this is bigint"):
        spark.range(1).select(embed("id"))
    with pytest.raises(TypeError, match="A text is a str, not bytes"):
        embed.predict([b"bytes"])
    stage = sparkdeep.DeepTextFeaturizer(inputCol="id", modelName=colours, backend=backend)
    with pytest.raises(sparkdeep.ModelError, match=r"takes texts, but .* does not"):
        stage.transform(spark.range(1))


def test_the_stage_feeds_an_estimator_and_saves(spark, backend, tmp_path):
    texts = [
        ("a cat purrs", 0.0),
        ("kittens sleep", 0.0),
        ("stocks fell", 1.0),
        ("bank rates", 1.0),
    ]
    rows = spark.createDataFrame(texts, "text string, label double")
    stage = sparkdeep.DeepTextFeaturizer(
        inputCol="text", outputCol="features", modelName="MiniLM", backend=backend
    )
    Pipeline(stages=[stage, LogisticRegression(maxIter=3)]).fit(rows).save(str(tmp_path / "saved"))
    new = spark.createDataFrame([("my cat",), ("the stock market",)], "text string")
    result = PipelineModel.load(str(tmp_path / "saved")).transform(new)
    assert [row.prediction for row in result.collect()] == [0, 1]
    assert result.schema["features"].metadata["ml_attr"]["num_attrs"] == 384
    in_scala = spark._jvm.org.apache.spark.ml.PipelineModel.load(str(tmp_path / "saved"))
    assert in_scala.transform(new._jdf).where("prediction = 1").count() == 1


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_a_graph_of_token_features_and_a_description(backend, tmp_path, pooling):
    table = random(30522, 2)
    graph = """(int32[n, t] input_ids, int64[n, t] attention_mask) => (float[n, t, 2] y) {
        rows = Gather(table, input_ids)
        mask = Cast<to=1>(attention_mask)
        axes = Constant<value_ints=[2]>()
        wide = Unsqueeze(mask, axes)
        y = Mul(rows, wide)
    }"""
    steps = {"max_length": 8, "pooling": pooling}
    steps["tokenizer"] = TOKENIZER
    source = write(tmp_path / "m.onnx", graph, {"table": table})
    folder = sparkdeep.convert(source, tmp_path / "out", preprocessing=steps)
    assert json.loads((folder / "sparkdeep.json").read_text())["features"] == "y"
    (found,) = sparkdeep.Embedder(folder, backend=backend).predict(["a " * 99])
    expected = table[[101, *[1037] * 6, 102] if pooling == "mean" else [101]].mean(axis=0)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(sparkdeep.ModelError, match=r"tokenizer\.json of .* is damaged"):
        sparkdeep.Embedder(folder, backend=backend).predict(["a"])


@pytest.fixture(scope="module")
def ids_model(tmp_path_factory):
    return cache(lambda **fields: echo(tmp_path_factory.mktemp("ids"), **fields))


PIECES = ["one", "Two", "unbelievably", "語", "🙂", "[SEP]", " ", " " * 300, "\n", "x" * 150, "3"]


@settings(max_examples=30)
@given(
    side=st.sampled_from(["left", "right"]),
    prompt=st.sampled_from(["", "query: "]),
    texts=st.lists(st.lists(st.sampled_from(PIECES), max_size=90).map("".join), max_size=3),
)
def test_prompts_and_truncation_are_the_tokenizers_own(backend, ids_model, side, prompt, texts):
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    tokenizer.enable_truncation(8, direction=side)
    predict = sparkdeep.Predictor(ids_model(truncation_side=side, prompt=prompt), backend=backend)
    expected = (tokenizer.encode(prompt + text) for text in texts)
    assert predict.predict(texts) == [(each.ids, None, bool(each.overflowing)) for each in expected]


def test_truncation_keeps_the_end_of_a_text_of_many_megabytes(spark, backend, ids_model):
    embed = sparkdeep.Embedder(ids_model(truncation_side="left"), backend=backend)
    (found,) = column(spark, embed, ["a " * 2_000_000 + "b c"], "string")
    assert found == [101, *[1037] * 4, 1038, 1039, 102]


def test_prompts_are_chosen_by_name(spark, backend, tmp_path):
    model = echo(tmp_path, prompt="a ", prompts={"query": "b ", "plain": ""})
    for name, ids in [(None, [1037]), ("query", [1038]), ("plain", [])]:
        found = sparkdeep.Embedder(model, prompt=name, backend=backend).predict(["c"])
        assert found == [[101, *ids, 1039, 102]]
    stage = sparkdeep.DeepTextFeaturizer(
        inputCol="x", outputCol="y", modelName=model, prompt="query", backend=backend
    )
    stage.save(str(tmp_path / "stage"))
    rows = spark.createDataFrame([("c",)], "x string")
    assert list(stage.transform(rows).first().y) == [101, 1038, 1039, 102]
    in_scala = spark._jvm.sparkdeep.stages.DeepTextFeaturizer.load(str(tmp_path / "stage"))
    assert in_scala.transform(rows._jdf).first().get(1).apply(1) == 1038
    with pytest.raises(sparkdeep.ModelError, match=r"no prompt 'passage'\. It has: plain, query"):
        sparkdeep.Embedder(model, prompt="passage")


def test_repeats_run_once_and_truncated_rows_are_counted(spark, backend, ids_model):
    texts = ["a", "b " * 7, "a", None, "b " * 7, "b " * 6, " " * 2**20 + "unseen"]
    rows = spark.createDataFrame([(text,) for text in texts], "x string").coalesce(1)
    predict = sparkdeep.Predictor(ids_model(), ["features", "truncated"], backend=backend)
    result, before = rows.select(predict("x")), JvmBackend(spark).model_rows()
    short, long = [101, 1037, 102], [101, *[1038] * 6, 102]
    expected = [(short, False), (long, True), (short, False), None, (long, True), (long, False)]
    assert [row[0] for row in result.collect()] == [*expected, ([101, 102], True)]
    if backend == "jvm":
        assert JvmBackend(spark).model_rows() - before <= 5  # A first batch may be short.
        plan = result._jdf.queryExecution().executedPlan()
        while "SparkDeep" not in plan.nodeName():
            plan = plan.children().head()
        assert plan.metrics().apply("truncated").value() == 3
    alone = sparkdeep.Predictor(ids_model(), "truncated", backend=backend)
    assert alone.predict(texts[:4]) == [False, True, False, None]


def test_quantize_names_a_sample_that_is_not_utf8(tmp_path):
    (tmp_path / "in").mkdir()
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        (tmp_path / "in" / "a.txt").write_text("cafe" if "16" in encoding else "café", encoding)
        with pytest.raises(sparkdeep.InputError, match=r"a\.txt is not UTF-8"):
            sparkdeep.quantize("MiniLM", tmp_path / "in", tmp_path / "out")
