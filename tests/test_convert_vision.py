"""`convert` of transformers' models of images, which are tiny and random, and of YOLO's layout."""

import os

import numpy as np
import onnx
import pytest
from PIL import Image

import sparkdeep
import tensors
from images import encode, noise, plain, sample_photos
from sparkdeep.backends.driver.jvm import JvmBackend
from test_convert_text import SIZES, saved, tokenizer_of

pytestmark = pytest.mark.slow

LAYERS = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
VIT = LAYERS | {"num_attention_heads": 2, "image_size": 16, "patch_size": 8}
SQUARE = {"size": {"height": 16, "width": 16}}


@pytest.fixture
def photos(tmp_path, monkeypatch, spark):
    monkeypatch.setenv("SPARKDEEP_HOME", str(tmp_path / "home"))
    paths = [tmp_path / "wide.png", tmp_path / "upright.png"]
    for path, shape in zip(paths, [(40, 61), (55, 42)], strict=True):
        path.write_bytes(encode(noise(*shape)))
    return paths


def predicted(make, model, paths, **options):
    """The results of each backend."""
    items = [path if isinstance(path, str) else path.read_bytes() for path in paths]
    return [make(model, backend=backend, **options).predict(items) for backend in ("jvm", "python")]


def test_a_fine_tuned_folder_is_converted_once_for_its_files(hf, photos, tmp_path, caplog):
    config = hf.ViTConfig(**VIT, id2label={0: "good", 1: "scratched"}, initializer_range=0.5)
    process = hf.ViTImageProcessorPil(**SQUARE)
    for conversions in (1, 2):
        net = hf.ViTForImageClassification(config).eval()
        folder = saved(tmp_path / "tuned", net, process)
        logits = net(**process(list(map(Image.open, photos)), return_tensors="pt")).logits
        for found in predicted(sparkdeep.Classifier, folder, photos):
            assert [each.label for each in sorted(found[0])] == ["good", "scratched"]
            chances = [[each.probability for each in sorted(row)] for row in found]
            np.testing.assert_allclose(chances, logits.softmax(1).detach(), atol=1e-5)
        assert caplog.text.count("Converting") == conversions
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(sparkdeep.ModelError, match="Save the image processor there"):
        sparkdeep.Classifier(folder)


def test_a_hub_name_is_converted_for_scala_too(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARKDEEP_HOME", str(tmp_path))
    JvmBackend(spark)
    name, scala = "hf://microsoft/resnet-50", spark._jvm.sparkdeep.models
    cache = scala.Cache(spark._jvm.PythonUtils.toScalaMap(dict(os.environ)), False)
    with pytest.raises(Exception, match=f"Run `sparkdeep fetch {name}` once"):
        scala.HubModel(name, cache).resolve()
    for ((best,),) in predicted(sparkdeep.Classifier, name, sample_photos("coffee.png"), top_k=1):
        assert best.label == "espresso"
    assert scala.HubModel(name, cache).resolve().id() == sparkdeep.fetch(name).name


def test_a_clip(hf, photos, tmp_path):
    from references import towers_reference

    text = SIZES | {"eos_token_id": 2, "max_position_embeddings": 12}
    net = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=VIT, projection_dim=4))
    process = hf.CLIPImageProcessorPil(size={"shortest_edge": 18}, crop_size=16)
    source = saved(tmp_path / "source", net, process, tokenizer_of(hf))
    folder = sparkdeep.convert(source, tmp_path / "out")
    texts = ["a cat", "it was awful", "it was wonderful " * 9]
    images, words, chances = towers_reference(source, photos, texts)
    for found in predicted(sparkdeep.Embedder, folder, [*photos, *texts]):
        np.testing.assert_allclose(found, [*images, *words], atol=1e-5)
    for found in predicted(sparkdeep.Classifier, folder, photos, labels=texts, template="{}"):
        np.testing.assert_allclose(
            [[c[2] for c in sorted(row)] for row in found], chances, atol=1e-4
        )


@pytest.mark.parametrize("kind", ["Detr", "ConditionalDetr"])
def test_a_detector(hf, photos, tmp_path, kind):
    """The first has a softmax for each query, and the second a sigmoid for each class."""
    from references import as_rows, objects_reference

    backbone = {
        "embedding_size": 4,
        "hidden_sizes": [4, 4],
        "depths": [1, 1],
        "layer_type": "basic",
    }
    sizes = {"d_model": 16, "num_queries": 5, "num_labels": 3, "init_std": 0.4}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 8}
    config = getattr(hf, f"{kind}Config")(backbone_config=hf.ResNetConfig(**backbone), **sizes)
    process = getattr(hf, f"{kind}ImageProcessorPil")(
        size={"shortest_edge": 48, "longest_edge": 64}
    )
    source = saved(tmp_path / "source", getattr(hf, f"{kind}ForObjectDetection")(config), process)
    folder = sparkdeep.convert(source, tmp_path / "out")
    expected = list(objects_reference(source, photos, 0))
    for found in predicted(sparkdeep.Detector, folder, photos, threshold=0):
        for objects, rows in zip(found, expected, strict=True):
            assert len(objects) >= 5
            own, theirs = (np.sort(each, axis=0) for each in (as_rows(objects), rows))
            np.testing.assert_allclose(own, theirs, atol=2e-3)


def yolo(path, candidates, **notes):
    """It gives `candidates` for any photo."""
    shape = ", ".join(map(str, candidates.shape))
    text = f"""(float[n, 3, 64, 64] images) => (float[n, {shape}] output0) {{
        mean = ReduceMean<axes=[1, 2, 3]>(images)  flat = Squeeze(mean, last)
        nothing = Sub(flat, flat)  output0 = Add(nothing, candidates) }}"""
    model = onnx.load(tensors.write(path, text, {"candidates": candidates, "last": np.array([3])}))
    onnx.helper.set_model_props(model, notes)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("version", [5, 8])
def test_yolos_suppression_is_torchvisions(photos, tmp_path, version):
    import torch
    from torchvision.ops import batched_nms, box_convert

    from references import as_rows

    generator = np.random.default_rng(version)
    centred, chances = generator.uniform(24, 40, (200, 4)), generator.uniform(0, 1, (200, 3))
    if version == 8:
        notes = {"names": "{0: 'a', 1: 'b', 2: 'c'}", "stride": "32", "task": "detect"}
        source = yolo(tmp_path / "yolo.onnx", np.float32(np.hstack([centred, chances]).T), **notes)
        folder = sparkdeep.convert(source, tmp_path / "out")
    else:
        is_object = generator.uniform(0.5, 1, (200, 1))
        source = yolo(tmp_path / "yolo.onnx", np.float32(np.hstack([centred, is_object, chances])))
        folder = sparkdeep.convert(source, tmp_path / "out", preprocessing="yolo", labels=[*"abc"])
        chances = chances * is_object
    sides = box_convert(torch.tensor(centred), "cxcywh", "xyxy")
    best, classes = torch.tensor(chances).max(1)
    kept = [i for i in batched_nms(sides, best, classes, 0.7).tolist() if best[i] > 0.25]
    assert 20 < len(kept) < 150
    in_photo = (2 * sides.numpy() - [0, 32, 0, 32]).clip(0, [128, 64, 128, 64])
    expected = np.column_stack([classes, best, in_photo])[kept]
    photos[0].write_bytes(plain("red", (128, 64)))
    for both in predicted(sparkdeep.Detector, folder, photos[:1] * 2, threshold=0.25, top_k=300):
        for found in both:
            np.testing.assert_allclose(as_rows(found), expected, atol=1e-4)
            assert found[0].label == "abc"[found[0]["index"]]


def test_a_yolo_that_suppresses_by_itself(photos, tmp_path):
    objects = np.float32([[8, 24, 32, 40, 0.75, 1], [0, 0, 0, 0, 0, 0]])
    source = yolo(
        tmp_path / "yolo.onnx", objects, names="{0: 'a', 1: 'b'}", stride="32", end2end="True"
    )
    folder = sparkdeep.convert(source, tmp_path / "out")
    photos[0].write_bytes(plain("red", (128, 64)))
    for found in predicted(sparkdeep.Detector, folder, photos[:1]):
        assert found == [[(1, "b", 0.75, (16, 16, 64, 48))]]


def test_a_graph_that_is_no_yolo(tmp_path):
    source = yolo(tmp_path / "yolo.onnx", np.zeros((7, 30), np.float32))
    for labels, message in [(None, "Pass labels"), (["a", "b"], r"layout is \[6, boxes\] or")]:
        with pytest.raises(sparkdeep.ModelError, match=message):
            sparkdeep.convert(source, tmp_path / "out", preprocessing="yolo", labels=labels)
    masks = yolo(tmp_path / "masks.onnx", np.zeros((7, 30), np.float32), task="segment")
    with pytest.raises(sparkdeep.ModelError, match="for the task 'segment'"):
        sparkdeep.convert(masks, tmp_path / "out", preprocessing="yolo")
