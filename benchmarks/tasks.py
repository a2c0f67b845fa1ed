"""Times DETR and SigLIP beside their peers, through local Spark, and checks whole answers.

python benchmarks/tasks.py PHOTOS
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

import inputs
import measuring
import peers
import sparkdeep
from local_spark import start_spark
from texts import write_table

LABELS = [f"a {kind}" for kind in ("person", "dog", "cat", "car", "kitchen", "meal", "street")]
SENTENCES = [f"This is a photo of {label}." for label in LABELS]
DETR, SIGLIP = (sparkdeep.list_models(name=name)[0] for name in ("DETR", "SigLIP"))
FLOATS = T.ArrayType(T.FloatType())


def floats(values: Any) -> Any:
    return np.asarray(values, np.float32)


def detr_input(values: list[Any], tokens: str) -> Any:
    (photo,) = map(peers.upright, values)
    short, long = sorted(photo.size)
    exact = min(800, 1333 * short / long)
    sides = [round(exact), int(exact * long / short)]
    resized = photo.resize(
        sides[:: 1 if photo.width < photo.height else -1], Image.Resampling.BILINEAR
    )
    mean, std = floats([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return np.ascontiguousarray(((floats(resized) / 255 - mean) / std).transpose(2, 0, 1))[None]


def siglip_input(values: list[Any], tokens: str) -> Any:
    photos = (peers.upright(each).resize((224, 224), Image.Resampling.BICUBIC) for each in values)
    pixels = np.stack([np.asarray(photo) for photo in photos])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 127.5 - 1


def text_input(values: list[Any], tokens: str) -> Any:
    return np.array(
        [each.ids for each in peers.padding_tokenizer(tokens, 64).encode_batch_fast(values)]
    )


def objects(outputs: list[Any], values: list[Any], label_vectors: Any) -> list[Any]:
    """Each object's probability and sides, in one flat list."""
    (logits,), (boxes,) = outputs
    chances, size = softmax(logits)[:, :-1].max(axis=1), peers.upright(values[0]).size * 2
    sides = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    rows = np.column_stack([chances, sides.clip(0, 1) * size])[np.argsort(-chances)]
    return [rows[rows[:, 0] > 0.5].ravel()]


def unit_vectors(outputs: list[Any], values: list[Any], label_vectors: Any) -> Any:
    return outputs[0] / np.linalg.norm(outputs[0], axis=1, keepdims=True)


def chances(outputs: list[Any], values: list[Any], label_vectors: Any) -> Any:
    return softmax(unit_vectors(outputs, values, None) @ label_vectors.T)


def softmax(logits: Any) -> Any:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


class Case(NamedTuple):
    rows: int
    tower: str
    batch: int  # The tuned UDF's.
    prepare: Callable[[list[Any], str], Any]
    finish: Callable[[list[Any], list[Any], Any], Any]
    tolerance: float


CASES = {
    "detr": Case(16, "detr", 1, detr_input, objects, 0.05),
    "siglip-labels": Case(80, "image", 4, siglip_input, chances, 1e-4),
    "siglip-texts": Case(160, "text", 8, text_input, unit_vectors, 1e-4),
}


def pretrained(entry: Any, kind: str = "AutoModel") -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(entry.repository, revision=entry.revision)


def export(tower: str, graph: Path) -> None:
    """With PyTorch's optimizing ONNX exporter."""
    import torch

    if tower == "detr":
        net, example = pretrained(DETR, "AutoModelForObjectDetection"), torch.zeros(1, 3, 800, 1066)
    elif tower == "image":
        net, example = pretrained(SIGLIP).vision_model, torch.zeros(2, 3, 224, 224)
    else:
        net, example = pretrained(SIGLIP).text_model, torch.ones(2, 64, dtype=torch.long)

    class Outputs(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, x: Any) -> Any:
            y = self.net(x)
            return (y.logits, y.pred_boxes) if tower == "detr" else y.pooler_output

    free = {2: "height", 3: "width"} if tower == "detr" else {0: "batch"}
    torch.onnx.export(Outputs().eval(), (example,), graph, dynamic_shapes=(free,), verbose=False)


def run(graph: Path, batch: Any) -> list[Any]:
    model = peers.session(str(graph))
    return list(model.run(None, {model.get_inputs()[0].name: batch}))


def tuned(case: Case, graph: Path, tokens: str, label_vectors: Any) -> Column:
    def results(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for batch in batches:
            rows: list[Any] = []
            for start in range(0, len(batch), case.batch):
                values = batch[start : start + case.batch].to_pylist()
                outputs = run(graph, case.prepare(values, tokens))
                rows += map(floats, case.finish(outputs, values, label_vectors))
            yield pa.array(rows, pa.list_(pa.float32()))

    return F.arrow_udf(results, FLOATS)("x")  # type: ignore[attr-defined,no-any-return]


def recipe(title: str) -> Column:
    """transformers' pipeline in `predict_batch_udf`. It has none for a text's vector."""

    def make() -> Any:
        import torch
        from transformers import pipeline

        if title == "siglip-texts":
            net, tokenize = pretrained(SIGLIP), pretrained(SIGLIP, "AutoTokenizer")
            options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}

            def embed(texts: Any) -> Any:
                ids = tokenize(list(texts), **options)["input_ids"]
                with torch.inference_mode():
                    return net.get_text_features(ids).pooler_output[:, 0].numpy()

            return embed
        task, entry, asked = ("object-detection", DETR, {})
        if title == "siglip-labels":
            task, entry = "zero-shot-image-classification", SIGLIP
            asked = {"candidate_labels": LABELS}
        answer = pipeline(task, entry.repository, revision=entry.revision)
        return lambda files: floats(
            [len(found) for found in answer(list(map(peers.upright, files)), **asked)]
        )

    return predict_batch_udf(make, return_type=T.FloatType(), batch_size=peers.RECIPE_BATCH)("x")


def ours(title: str, backend: str) -> Column:
    if title == "siglip-texts":
        return sparkdeep.Embedder(SIGLIP, backend=backend)("x")
    if title == "siglip-labels":
        found = sparkdeep.Classifier(SIGLIP, len(LABELS), labels=LABELS, backend=backend)("x")
        return F.array_sort(found)["probability"]
    return sparkdeep.Detector(DETR, backend=backend)("x")


def answers(table: DataFrame, y: Column) -> dict[Any, Any]:
    found = dict(map(tuple, table.select("id", y).collect()))
    return {
        key: np.ravel([(e.probability, *e.box) if isinstance(e, tuple) else e for e in row])  # type: ignore[attr-defined]
        for key, row in found.items()
    }


def bare_engine(graph: Path, batches: list[Any]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(partial(run, graph), batches))


def contenders(title: str, rows: int, photos: Path, work: Path) -> measuring.Jobs:
    case, graph = CASES[title], work / "exported.onnx"
    folder = sparkdeep.fetch(DETR if title == "detr" else SIGLIP)
    tokens, label_vectors = str(folder / "tokenizer.json"), None
    if case.tower == "text":
        table = write_table(inputs.paragraphs(rows), work / "texts", os.cpu_count() or 1)
        table = table.select("id", F.col("text").alias("x"))
    else:
        table = sparkdeep.read_images(inputs.distinct(photos, rows, work / "photos"))
        table = table.select(F.col("path").alias("id"), F.col("content").alias("x"))
    if title == "siglip-labels":
        vectors = sparkdeep.Embedder(SIGLIP, backend="python").predict(SENTENCES)
        label_vectors = floats(vectors) * pretrained(SIGLIP).logit_scale.exp().item()
    export(case.tower, graph)
    values = [row.x for row in table.collect()]
    batches = [case.prepare(values[i : i + case.batch], tokens) for i in range(0, rows, case.batch)]
    by_pipeline = table.select(recipe(title))
    return {
        "tuned": partial(answers, table, tuned(case, graph, tokens, label_vectors)),
        "recipe": lambda: by_pipeline.write.format("noop").mode("append").save(),
        "sparkdeep": partial(answers, table, ours(title, "jvm")),
        "Python backend": partial(answers, table, ours(title, "python")),
        "bare engine": partial(
            bare_engine, folder / ("text.onnx" if case.tower == "text" else "model.onnx"), batches
        ),
    }


def agree(tolerance: float, found: dict[Any, Any], reference: dict[Any, Any]) -> bool:
    return found.keys() == reference.keys() and all(
        found[key].shape == row.shape and np.allclose(found[key], row, atol=tolerance)
        for key, row in reference.items()
    )


def main() -> None:
    parser = measuring.parser_for(__doc__, CASES)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs of about 640 x 480")
    args = parser.parse_args()
    start_spark()
    for title in args.cases:
        with tempfile.TemporaryDirectory() as work:
            rows = int(CASES[title].rows * args.scale)
            jobs = contenders(title, rows, args.photos, Path(work))
            measuring.compare(title, rows, jobs, partial(agree, CASES[title].tolerance), args)


if __name__ == "__main__":
    main()
