"""The real pretrained models, against their publishers' code."""

import numpy as np
import pytest

import sparkdeep
from images import apply, sample_photos
from tensors import column

pytestmark = pytest.mark.slow

PHOTOS = sample_photos("chelsea.png", "coffee.png", "rocket.jpg")
OF_WHOLE_IMAGES = [
    pytest.param(entry, marks=[pytest.mark.thorough] * (entry.bytes > 90e6))
    for entry in sparkdeep.list_models(input="image")
    if entry.name not in ("DETR", "SigLIP")
]
OF_WHOLE_TEXTS = [entry for entry in sparkdeep.list_models(input="text") if entry.features]


@pytest.mark.parametrize("entry", OF_WHOLE_IMAGES, ids=lambda entry: entry.name)
def test_both_backends_give_the_publishers_answers(spark, entry):
    from references import reference

    scores, features = reference(entry, PHOTOS)
    assert features.shape[1] == entry.features
    files = [path.read_bytes() for path in PHOTOS]
    found = {}
    for backend in ("jvm", "python"):
        predict = sparkdeep.Predictor(entry.name.upper(), backend=backend)
        found[backend] = rows = apply(spark, predict, files)
        assert predict.backend == backend
        np.testing.assert_allclose([row.features for row in rows], features, atol=2e-4)
        if scores is not None:
            np.testing.assert_allclose([row.scores for row in rows], scores, atol=1e-4)
            assert [row.labels[0]["index"] for row in rows] == list(scores.argmax(axis=1))
            assert rows[1].labels[0].label == "n07920052 espresso"
    if scores is not None:
        jvm, python = ([row.scores for row in rows] for rows in found.values())
        np.testing.assert_allclose(jvm, python, atol=1e-4)


@pytest.mark.parametrize("entry", OF_WHOLE_TEXTS, ids=lambda entry: entry.name)
def test_both_backends_give_the_publishers_answers_on_text(spark, entry):
    from references import text_reference

    texts = ["", "What a GREAT film! 🙂", "東京は退屈だ", "Dull, slow and long. " * 150]
    expected = text_reference(entry, texts)
    for backend in ("jvm", "python"):
        output = "features" if entry.task == "embedding" else "scores"
        predict = sparkdeep.Predictor(entry, output, backend=backend)
        np.testing.assert_allclose(column(spark, predict, texts, "string"), expected, atol=1e-5)
        assert len(sparkdeep.Embedder(entry, backend=backend).predict(["a"])[0]) == entry.features
        assert predict.backend == backend


def test_e5_has_the_prompts_of_its_model_card(backend):
    plain = sparkdeep.Embedder("E5", backend=backend).predict(["query: a cat", "passage: a cat"])
    for name, expected in zip(("query", "passage"), plain, strict=True):
        found = sparkdeep.Embedder("E5", prompt=name, backend=backend).predict(["a cat"])
        np.testing.assert_allclose(found, [expected], atol=1e-6)


def test_the_reranker(spark):
    from sentence_transformers import CrossEncoder

    (entry,) = sparkdeep.list_models(task="reranking")
    query, long = "How many people live in Berlin?", "Berlin is known for its museums. " * 90
    pairs = [
        (query, "Berlin has 3.5 million inhabitants. 🙂"),
        (query, long),
        (long, long),
        ("", ""),
    ]
    expected = CrossEncoder(entry.repository, revision=entry.revision).predict(pairs)
    for backend in ("jvm", "python"):
        found = sparkdeep.Reranker(entry, backend=backend).predict(pairs)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_tagger(spark):
    from references import assert_same_spans, spans_reference

    (entry,) = sparkdeep.list_models(task="tagging")
    texts = [
        "🙂 Wolfgang Müller-Lüdenscheidt left 東京 for São Paulo's Itaú Unibanco.",
        "No names.",
    ]
    expected = spans_reference(entry.repository, texts, entry.revision)
    assert len(expected[0]) > 2
    long = "The road went on and on. " * 80 + "It ended in Lisbon."
    for backend in ("jvm", "python"):
        *found, in_long = sparkdeep.Tagger(entry, backend=backend).predict([*texts, long])
        assert_same_spans(found, expected)
        assert [span[:3] for span in in_long] == [("LOC", "Lisbon", len(long) - 7)]


def test_detr(spark):
    from references import as_rows, objects_reference

    (entry,) = sparkdeep.list_models(task="detection")
    (expected,) = objects_reference(entry.repository, PHOTOS[1:2], revision=entry.revision)
    for backend in ("jvm", "python"):
        detect = sparkdeep.Detector("detr", backend=backend)
        (found,) = apply(spark, detect, [PHOTOS[1].read_bytes()])
        assert (found[0].label, detect.backend) == ("cup", backend)
        np.testing.assert_allclose(as_rows(found), expected, atol=0.01)


def test_siglip(spark):
    from references import towers_reference

    (entry,) = sparkdeep.list_models(task="image-text")
    labels = ["a CAT's face (close-up)!", "un café 🙂", "rockets, " * 80]
    texts = [f"This is a photo of {label}." for label in labels]
    images, words, chances = towers_reference(entry.repository, PHOTOS, texts, entry.revision)
    files = [path.read_bytes() for path in PHOTOS]
    for backend in ("jvm", "python"):
        embed = sparkdeep.Embedder(entry, backend=backend)
        np.testing.assert_allclose(apply(spark, embed, files), images, atol=1e-4)
        np.testing.assert_allclose(column(spark, embed, texts, "string"), words, atol=1e-4)
        found = sparkdeep.Classifier(entry, labels=labels, backend=backend).predict(files)
        by_index = [[each.probability for each in sorted(row)] for row in found]
        np.testing.assert_allclose(by_index, chances, atol=1e-4)
        assert ([row[0].label for row in found], embed.backend) == (labels, backend)


def test_a_model_of_features_alone():
    with pytest.raises(sparkdeep.ModelError, match=r"no output 'labels'\. It has: features, error"):
        sparkdeep.Classifier("DINOv2")


@pytest.mark.thorough
def test_the_generator_makes_the_packaged_model(tmp_path):
    from sparkdeep.authoring.catalog import generate

    (entry,) = sparkdeep.list_models(name="MobileNetV3")
    packaged = sparkdeep.fetch(entry)
    generate(entry, tmp_path)
    assert (tmp_path / "sparkdeep.json").read_bytes() == (packaged / "sparkdeep.json").read_bytes()
    assert (tmp_path / "model.onnx").stat().st_size < 200_000
    (tmp_path / "model.safetensors").write_bytes((packaged / "model.safetensors").read_bytes())
    files = [PHOTOS[0].read_bytes()]
    made, shipped = (sparkdeep.Embedder(model).predict(files) for model in (tmp_path, entry))
    np.testing.assert_allclose(made, shipped, atol=1e-5)
