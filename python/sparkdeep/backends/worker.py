"""Runs image functions in this Python process, on and to plain values."""

import itertools
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from pyspark import SparkFiles, TaskContext
from pyspark.sql import Row

from sparkdeep.backends.functions import DecodeImage, ImageFunction, Score
from sparkdeep.backends.shipping import ShippedModel
from sparkdeep.models.description import Description
from sparkdeep.runtime import scores
from sparkdeep.runtime.decode import Decoded, RowImage, UnreadableImage, decode
from sparkdeep.runtime.feature_cache import FeatureCache
from sparkdeep.runtime.image_model import ImageModel, RawOutputs

_CPU_BATCH = 4
_GPU_BATCH = 64
_BGR8 = 16  # OpenCV's CV_8UC3
_STRUCT_FIELDS = ("height", "width", "nChannels", "data")

_log = logging.getLogger("sparkdeep")
_failures = itertools.count(1)
_loading = threading.Lock()


def as_image(value: Any) -> RowImage | None:
    """The image in bytes, or in a `Row` or mapping with the fields of Spark's image struct."""
    if value is None or isinstance(value, bytes | bytearray | memoryview):
        return None if value is None else bytes(value)
    fields = value.asDict() if isinstance(value, Row) else value
    if isinstance(fields, Mapping) and all(name in fields for name in _STRUCT_FIELDS):
        *sizes, data = (fields[name] for name in _STRUCT_FIELDS)
        height, width, channels = (-1 if size is None else int(size) for size in sizes)
        return Decoded(height, width, channels, bytes(data or b""))
    raise TypeError(
        f"An image is bytes or Spark's image struct, not {type(value).__name__}. "
        "For a path, read the file first."
    )


def run(function: ImageFunction, values: Iterable[Any]) -> Iterator[Any]:
    """The result for each value, in order. A struct is a dict, and an array of floats NumPy's."""
    images = map(as_image, values)
    if isinstance(function, Score):
        return _score(function, images)
    each = _image_struct if isinstance(function, DecodeImage) else _image_error
    return (None if image is None else each(image) for image in images)


def _image_struct(image: RowImage) -> dict[str, Any] | None:
    try:
        rgb = decode(image)
    except UnreadableImage as error:
        _log_failure(DecodeImage.name, str(error))
        return None
    values = ("", rgb.height, rgb.width, 3, _BGR8, rgb.tobytes("raw", "BGR"))
    return dict(zip(DecodeImage.data_type.names, values, strict=True))


def _image_error(image: RowImage) -> str | None:
    try:
        decode(image)
    except UnreadableImage as error:
        return str(error)
    return None


@lru_cache(maxsize=4)
def _load(model: ShippedModel, gpu: int | None, threads: int) -> ImageModel:
    return ImageModel(model.stored(), gpu, threads)


@lru_cache(maxsize=1)
def _feature_cache(spark_folder: str) -> FeatureCache:
    return FeatureCache(os.path.join(spark_folder, "sparkdeep-features.db"))


def _gpu(device: str, task: TaskContext | None) -> int | None:
    assigned = task.resources().get("gpu") if task and device != "cpu" else None
    return int(assigned.addresses[0]) if assigned else 0 if device == "gpu" else None


def _score(function: Score, images: Iterator[RowImage | None]) -> Iterator[Any]:
    task = TaskContext.get()
    gpu = _gpu(function.device, task)
    size = function.batch_size or (_CPU_BATCH if gpu is None else _GPU_BATCH)
    model = None
    while batch := list(itertools.islice(images, size)):
        present = [image for image in batch if image is not None]
        if not present:
            yield from batch
            continue
        if model is None:
            with _loading:  # Outside a task, ONNX Runtime takes every core.
                model = _load(function.model, gpu, int(task.cpus()) if task else 0)
        if function.cache_bytes:
            scope = f"{function.model.source.id} {gpu}"
            features = _feature_cache(SparkFiles.getRootDirectory())
            results = iter(features.through(scope, present, function.cache_bytes, model.run))
        else:
            results = iter(model.run(present))
        for image in batch:
            yield None if image is None else _value(function, next(results), model.description)


def _value(function: Score, result: RawOutputs | str, description: Description) -> Any:
    fields: dict[str, Any] = dict.fromkeys(function.outputs)
    if isinstance(result, str):
        _log_failure(function.name, result)
        if "error" not in fields:
            return None
        fields["error"] = result
    else:
        if "labels" in fields or "scores" in fields:
            fields["scores"] = chances = scores.activate(result.scores, description.activation)
        if "labels" in fields:
            names = description.labels
            fields["labels"] = [
                {
                    "index": i,
                    "label": names[i] if names else str(i),
                    "probability": float(chances[i]),
                }
                for i in scores.top(chances, function.top_k)
            ]
        if "features" in fields:
            features = result.features
            fields["features"] = scores.unit(features) if function.normalize else features
    if function.as_struct:
        return {name: fields[name] for name in function.outputs}
    return fields[function.outputs[0]]


def _log_failure(function: str, reason: str) -> None:
    count = next(_failures)
    if count <= 100 or count % 1000 == 0:
        _log.warning(
            "%s could not read an image (%d so far): %s. image_error finds them.",
            *(function, count, reason),
        )
