"""Models of two texts: rerankers, and entailment models with the user's labels."""

from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyspark.errors import AnalysisException
from tokenizers import Tokenizer

import sparkdeep
from tensors import column
from text_models import TOKENIZER, echo, entailment, overlap_counter

PIECES = ["one ", "unbelievably", "語", "🙂", "[SEP]", " " * 500, "x" * 150, "a b c " * 12]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@pytest.fixture(scope="module")
def echoes(tmp_path_factory):
    return cache(lambda **fields: echo(tmp_path_factory.mktemp("echo"), input="pair", **fields))


@settings(max_examples=25)
@given(side=st.sampled_from(["left", "right"]), pairs=st.lists(st.tuples(TEXTS, TEXTS), max_size=4))
@example(side="right", pairs=[("a " * 900, "b " * 901), ("a " * 901, "b " * 900), ("a " * 9,) * 2])
@example(side="left", pairs=[("", "x" * 150 + " " * spaces) for spaces in (170, 1060)])
def test_pairs_are_the_tokenizers_own(backend, echoes, side, pairs):
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    tokenizer.enable_truncation(12, direction=side)
    predict = sparkdeep.Predictor(echoes(truncation_side=side, max_length=12), backend=backend)
    for pair, found in zip(pairs, predict.predict(pairs), strict=True):
        tokens = tokenizer.encode(*pair)
        assert found.features == list(np.where(tokens.type_ids, -1, 1) * tokens.ids)
        assert found.truncated == bool(tokens.overflowing)


def test_a_reranker_in_columns_sql_and_lists(spark, backend, tmp_path):
    rerank = sparkdeep.Reranker(overlap_counter(tmp_path), backend=backend)
    pairs = [("red cat", "a red cat"), ("red cat", "a dog"), (None, "a"), ("a", None), ("a", "a")]
    rows, expected = spark.createDataFrame(pairs, "q string, t string"), [2, 0, None, None, 1]
    rerank.register("relevance")
    result = rows.select(rerank(text="t", query="q").alias("y"), "*").selectExpr(
        "y", "relevance(q, t)"
    )
    assert result.collect() == [(each, each) for each in expected]
    assert (result.dtypes[0][1], rerank.backend) == ("float", backend)
    assert rerank.predict([*pairs, {"text": "a", "query": "a a"}, None]) == [*expected, 2, None]
    with pytest.raises(sparkdeep.InputError, match="takes query, text, but got 1 arg"):
        rerank("q")
    with pytest.raises(AnalysisException, match="A text is a string column, but this is int"):
        rows.select(rerank("q", rows.q.cast("int")))


def test_labels_of_your_own(spark, backend, tmp_path):
    model, labels = entailment(tmp_path), ["cat", "dog", "big red cat"]
    classify = sparkdeep.Classifier(model, 2, labels=labels, template="{}", backend=backend)
    texts = ["a dog", None, "red cat", "a dog", "x " * 12 + "cat"]
    found = column(spark, classify, texts, "string")
    assert [row and [each.label for each in row] for row in found] == [
        ["dog", "cat"],
        None,
        ["big red cat", "cat"],
        ["dog", "cat"],
        ["cat", "dog"],
    ]
    assert found[0][0].probability == pytest.approx(np.exp(2) / (np.exp(2) + 2))
    assert found[4][0].probability == pytest.approx(1 / 3)  # The text is cut, never the label.

    sole = sparkdeep.Classifier(model, labels=["dog"], backend=backend).predict(
        ["dog", "x", "example"]
    )
    chances = [row[0].probability for row in sole]
    assert chances == pytest.approx([1 / (1 + np.exp(-3)), 0.5, 1 / (1 + np.exp(-3))])
    assert (
        sparkdeep.Classifier(model, 1, backend=backend).predict([("a", "a")])[0][0].label
        == "entailment"
    )
    with pytest.raises(sparkdeep.InputError, match="leaves no room for a text"):
        sparkdeep.Classifier(model, labels=["a " * 20], backend=backend).predict(["a"])


def test_a_model_of_the_wrong_kind_is_refused_with_the_fix(tmp_path):
    reranker, embedder = overlap_counter(tmp_path / "a"), echo(tmp_path / "b")
    for make, message in [
        (lambda: sparkdeep.Embedder(reranker), "use Reranker"),
        (lambda: sparkdeep.Reranker(embedder), "such as MiniLM-MSMARCO"),
        (lambda: sparkdeep.Tagger(embedder), "such as BERT-NER"),
        (lambda: sparkdeep.Classifier(reranker, labels=["a"]), "or an entailment model"),
        (lambda: sparkdeep.quantize(reranker, [], tmp_path / "c"), "no tagger or model of pairs"),
    ]:
        with pytest.raises(sparkdeep.ModelError, match=message):
            make()
