"""`Tagger`. `test_catalog.py` and `test_convert_text.py` hold it to transformers' pipeline."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparkdeep
from tensors import column
from text_models import name_tagger

SURE = np.exp(3) / (np.exp(3) + 4)


@pytest.fixture(scope="module")
def tag(backend, tmp_path_factory):
    return sparkdeep.Tagger(name_tagger(tmp_path_factory.mktemp("tagger")), backend=backend)


def test_words_make_spans_whose_places_are_code_points(spark, tag):
    texts = ["🙂 Ada  Lovelace saw New\nYork, Paris Paris", None, "", "two adas and 3s"]
    found = column(spark, tag, texts, "string")
    assert [row and [span[:4] for span in row] for row in found] == [
        [
            ("PER", "Ada  Lovelace", 2, 15),
            ("LOC", "New\nYork", 20, 28),
            ("LOC", "Paris", 30, 35),
            ("LOC", "Paris", 36, 41),
        ],
        None,
        [],
        [("PER", "adas", 4, 8)],
    ]
    assert [span.probability for span in found[0]] == pytest.approx([SURE] * 4)


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["Ada Lovelace", "New York", "Paris", "3s", "🙂", "語", "a"]), max_size=60
    )
)
def test_each_name_is_found_once_whatever_the_windows(tag, words):
    text = " ".join(words)
    expected = [
        (each[0], *each.span()) for each in re.finditer("Ada Lovelace|New York|Paris", text)
    ]
    assert [span[1:4] for span in tag.predict([text])[0]] == expected


def test_a_text_of_several_blocks_and_one_over_the_limit(spark, backend, tmp_path):
    predict = sparkdeep.Predictor(name_tagger(tmp_path, max_length=512), backend=backend)
    texts = ["🙂 in New York, " * 10_000, "a " * (1 << 22) + "Paris"]
    long, too_long = column(spark, predict, texts, "string")
    assert [span[1:3] for span in long.spans] == [("New York", 15 * i + 5) for i in range(10_000)]
    assert (long.truncated, too_long.spans) == (False, None)
    assert "over the limit of 8 MiB. Split it with chunk_text" in too_long.error
