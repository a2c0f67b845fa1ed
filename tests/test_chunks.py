"""`chunk_text`, with a tokenizer of each kind."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F
from tokenizers import ByteLevelBPETokenizer, Tokenizer

import sparkdeep
from sparkdeep.models.catalog import DATA
from text_models import TOKENIZER, echo

PROMPTS = {"query": "a query:", "passage": "text "}
PIECES = [
    *["one ", "Two. ", "unbelievably", "x" * 150, "e.g. ", "# Title\n", "Title\n===\n", "[SEP]"],
    *["\n", "\r\n", "\r", "\n\n", "\u2028", "\t", " " * 40, "\0", "\ufffd\ufffd", "ﷺ"],
    *["👩‍👩‍👧", "🇯🇵", "🙂", "東京は高い。", "語、", "नमस्ते दुनिया। ", "क्षत्रिय", "สวัสดี", "e\u0301"],
]
BAD_BYTES = [b"\xff", b"\xed\xa0\x80", b"\xed\xa0", b"\xe6\x9d", b"\xf0\x9f", b"\x80" * 5]
DATA_PIECES = st.sampled_from([piece.encode() for piece in PIECES] + BAD_BYTES)


def chunks_of(spark, texts, model, **options):
    """For each text, as Spark shows it, its chunks, which are the same on both backends."""
    data = [(text.encode() if isinstance(text, str) else text,) for text in texts]
    text = F.col("x").cast("string")
    calls = (sparkdeep.chunk_text(text, model, backend=b, **options) for b in ("jvm", "python"))
    result = spark.createDataFrame(data, "x binary").select(text, *calls)
    plan = result._jdf.queryExecution().executedPlan().toString()
    assert ("SparkDeep" in plan, "EvalPython" in plan) == (True, True)
    rows = result.collect()
    assert [row[1] for row in rows] == [row[2] for row in rows]
    return [row[:2] for row in rows]


def generated_texts():
    texts = []

    @settings(max_examples=80, phases=[Phase.generate])
    @given(st.lists(st.tuples(DATA_PIECES, st.sampled_from([1, 1, 1, 3, 20])), max_size=40))
    def collect(pieces):
        texts.append(b"".join(piece * count for piece, count in pieces))

    collect()
    return texts


@pytest.mark.parametrize(("kind", "overlap"), [("WordPiece", 0), ("Unigram", 6), ("BPE", 3)])
def test_chunks_fit_and_lose_nothing(spark, tmp_path, kind, overlap):
    file = {"WordPiece": TOKENIZER, "Unigram": DATA / "SigLIP/tokenizer.json"}.get(kind)
    if file is None:
        trained = ByteLevelBPETokenizer(trim_offsets=True)
        trained.train_from_iterator(PIECES * 2, 330, show_progress=False)
        trained.save(str(file := tmp_path / "trained.json"))
    model = echo(tmp_path / "model", tokenizer=file, max_length=64, prompts=PROMPTS)
    tokenizer, texts = Tokenizer.from_file(str(file)), generated_texts()
    # More than one piece, with a character across their border.
    texts.append(b" " * 130_000 + "語 🙂".encode() * 150 + b"".join(texts)[:9_000])
    for text, chunks in chunks_of(spark, texts, model, max_tokens=32, overlap=overlap):
        reached, last_start = 0, -1
        for chunk in chunks:
            assert chunk.text == text[chunk.start : chunk.end]
            assert last_start < chunk.start <= reached < chunk.end
            assert overlap or chunk.start == reached
            assert all(len(tokenizer.encode(p + chunk.text)) <= 32 for p in ["", *PROMPTS.values()])
            reached, last_start = chunk.end, chunk.start
        assert reached == len(text)


def test_where_cuts_fall(spark, tmp_path):
    expected = [
        ["a b. c d.\n\n", "e f. g h i j."],
        ["a b c. d e\nf. ", "g h i j"],
        ["a b c d e f g h i ", "unaffable"],
        ["a b c.\n\n", "# d\n\ne f. ", "g h i j k l."],
        ["a b c d.\n\n", "e\n===\nf g. ", "h i j k."],
        ["a b c d.\n\n", "The end\n\ne f g h i j k l ", "m n."],
        ["東京は高い。", "大阪は大きい。"],
        ["一二三四五六七八九十", "一二"],
        [" \n"],
        [],
    ]
    expected += [[c.replace("\n", end) for c in row] for row in expected for end in ("\r\n", "\r")]
    found = chunks_of(spark, ["".join(row) for row in expected], echo(tmp_path, max_length=12))
    assert [[chunk.text for chunk in chunks] for _, chunks in found] == expected


def test_overlap_and_whole_characters(spark, tmp_path):
    model = echo(tmp_path / "a")
    (_, chunks), null = chunks_of(spark, ["a b c d e f g h i j k", None], model, overlap=2)
    assert [chunk.text for chunk in chunks] == ["a b c d e f ", "e f g h i j ", "i j k"]
    assert null == (None, None)
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(["a"], show_progress=False)
    trained.save(str(tmp_path / "bytes.json"))
    by_bytes = echo(tmp_path / "b", tokenizer=tmp_path / "bytes.json", max_length=30)
    wholes = ["👩‍👩‍👧", "🇯🇵🇫🇷🇮🇳", "क्ष्मी"]
    found = chunks_of(spark, [whole * 3 for whole in wholes], by_bytes)
    assert [[chunk.text for chunk in chunks] for _, chunks in found] == [[w] * 3 for w in wholes]


def test_mistakes_are_named_before_any_job(spark, backend, colours, tmp_path):
    model = echo(tmp_path, prompts=PROMPTS)
    for options, message in [
        ({"max_tokens": 9}, "reads 8 tokens"),
        ({"max_tokens": 5}, "more than the 5 that"),
        ({"overlap": 3}, "overlap must be from 0 to 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            sparkdeep.chunk_text("x", model, backend=backend, **options)
    with pytest.raises(sparkdeep.ModelError, match="needs a model of text"):
        sparkdeep.chunk_text("x", colours)
    with pytest.raises(AnalysisException, match="A text is a string column, but this is bigint"):
        spark.range(1).select(sparkdeep.chunk_text("id", model, backend=backend))
