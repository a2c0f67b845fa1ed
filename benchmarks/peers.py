"""What a user would write without sparkdeep."""

import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

TOP_FIVE = (
    T.StructType()
    .add("index", T.ArrayType(T.LongType()))
    .add("probability", T.ArrayType(T.FloatType()))
)
RECIPE_BATCH = 32
TUNED_BATCH = 4  # The fastest of 1, 4, 8 and 32.


def timm_model(repository: str) -> tuple[Any, dict[str, Any]]:
    import timm
    from timm.data import resolve_model_data_config

    model = timm.create_model(repository.removeprefix("timm/"), pretrained=True).eval()
    return model, resolve_model_data_config(model)


def upright(data: Any) -> Image.Image:
    if isinstance(data, dict):  # Spark's image struct
        return Image.frombytes("RGB", (data["width"], data["height"]), data["data"], "raw", "BGR")
    image = Image.open(io.BytesIO(data))
    ImageOps.exif_transpose(image, in_place=True)
    return image if image.mode == "RGB" else image.convert("RGB")


def recipe(repository: str) -> Callable[[str], Column]:
    """Spark's documented way: `predict_batch_udf`, with timm on PyTorch."""

    def make() -> Any:
        import torch
        from timm.data import create_transform

        model, config = timm_model(repository)
        transform = create_transform(**config)

        def predict(files: Any) -> dict[str, Any]:
            with torch.inference_mode():
                batch = torch.stack([transform(upright(data)) for data in files])
                best = model(batch).softmax(1).topk(5)
            return {"index": best.indices.numpy(), "probability": best.values.numpy()}

        return predict

    return predict_batch_udf(make, return_type=TOP_FIVE, batch_size=RECIPE_BATCH)


@functools.cache
def export(repository: str, graph: Path, features: bool = False) -> dict[str, Any]:
    """Write the model with PyTorch's optimizing ONNX exporter. Gives its preprocessing."""
    import torch

    model, config = timm_model(repository)
    if features:
        model.reset_classifier(0)
    example = (torch.zeros(2, *config["input_size"]),)
    torch.onnx.export(
        model, example, graph, input_names=["image"], dynamic_shapes=({0: "batch"},), verbose=False
    )
    return config


@functools.cache
def session(graph: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options)


@functools.cache
def gpu_session(graph: Path) -> Any:
    import onnxruntime

    onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    cuda = ("CUDAExecutionProvider", {"use_tf32": 0})
    return onnxruntime.InferenceSession(graph, options, [cuda])


@functools.cache
def tokenizer(file: str) -> Any:
    from tokenizers import Tokenizer

    result = Tokenizer.from_file(file)
    result.enable_truncation(256)
    return result


@functools.cache
def padding_tokenizer(file: str, length: int) -> Any:
    result = tokenizer(file)
    result.enable_truncation(length)
    result.enable_padding(pad_id=1, length=length)
    return result


def crop(image: Image.Image, config: dict[str, Any]) -> Image.Image:
    side = config["input_size"][1]
    short = int(side / config["crop_pct"])
    width, height = (short * length // min(image.size) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    resized = image.resize((width, height), Image.Resampling[config["interpolation"].upper()])
    return resized.crop((left, top, left + side, top + side))


def _outputs(graph: Path, config: dict[str, Any], files: pa.Array) -> Iterator[Any]:
    mean, std = (np.array(config[name], np.float32)[:, None, None] for name in ("mean", "std"))
    scale, shift = 1 / (255 * std), mean / std
    model = session(str(graph))
    first = [model.get_outputs()[0].name]
    for start in range(0, len(files), TUNED_BATCH):
        part = files[start : start + TUNED_BATCH].to_pylist()
        pixels = np.stack([np.asarray(crop(upright(data), config)) for data in part])
        batch = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
        batch *= scale
        batch -= shift
        yield model.run(first, {"image": batch})[0]


def _tuned(
    graph: Path, config: dict[str, Any], result: T.DataType, finish: Callable[[Any], Any]
) -> Callable[[str], Column]:
    """An expert's UDF: an iterator `arrow_udf`, Pillow, and ONNX Runtime on one thread a task."""
    arrow_type = to_arrow_type(result)

    def run(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for files in batches:
            rows = [row for batch in _outputs(graph, config, files) for row in finish(batch)]
            yield pa.array(rows, arrow_type)

    return F.arrow_udf(run, result)  # type: ignore[attr-defined,no-any-return]


def _top_five(logits: Any) -> Iterator[dict[str, Any]]:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    for chances in powers / powers.sum(axis=1, keepdims=True):
        best = np.argsort(-chances)[:5]
        yield {"index": best, "probability": chances[best]}


def tuned(graph: Path, config: dict[str, Any]) -> Callable[[str], Column]:
    return _tuned(graph, config, TOP_FIVE, _top_five)


def tuned_features(graph: Path, config: dict[str, Any]) -> Callable[[str], Column]:
    return _tuned(graph, config, T.ArrayType(T.FloatType()), list)


def classified(graph: Path, config: dict[str, Any], files: pa.Array) -> list[dict[str, Any]]:
    return [row for logits in _outputs(graph, config, files) for row in _top_five(logits)]


def in_daft(graph: Path, config: dict[str, Any], photos: Path) -> list[Any]:
    import daft

    return classify_in_daft(graph, config, daft.from_glob_path(f"{photos}/*").into_batches(16))


def classify_in_daft(graph: Path, config: dict[str, Any], paths: Any, **download: Any) -> list[Any]:
    """The tuned UDF's code in Daft, with no Spark: each photo's path, best class and its chance."""
    import daft

    def run(files: Any) -> Any:
        rows = classified(graph, config, files.to_arrow())
        return [[float(row["index"][0]), float(row["probability"][0])] for row in rows]

    pairs = daft.DataType.list(daft.DataType.float64())
    classify = daft.func.batch(return_dtype=pairs, batch_size=16)(run)
    found = paths.select("path", y=classify(daft.col("path").download(**download))).to_pydict()
    return [(path, *best) for path, best in zip(found["path"], found["y"], strict=True)]
