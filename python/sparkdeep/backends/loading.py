"""Loads each model once in a Python process, on the device and cores of its task."""

import threading
from functools import lru_cache
from typing import Any

from pyspark import TaskContext

from sparkdeep.backends.functions import Infer, Score
from sparkdeep.backends.shipping import ShippedModel
from sparkdeep.runtime.content_model import content_class
from sparkdeep.runtime.signature import TensorSpec
from sparkdeep.runtime.tensor_model import TensorModel

_loading = threading.Lock()


def gpu_for(device: str) -> int | None:
    """The GPU to use, if any: the one that Spark assigned to the task."""
    task = TaskContext.get()
    assigned = task.resources().get("gpu") if task and device != "cpu" else None
    return int(assigned.addresses[0]) if assigned else 0 if device == "gpu" else None


def load(function: Score | Infer) -> Any:
    task = TaskContext.get()
    inputs = function.inputs if isinstance(function, Infer) else ()
    threads = int(task.cpus()) if task else 0
    with _loading:
        return _load(function.model, function.takes, inputs, gpu_for(function.device), threads)


@lru_cache(maxsize=4)
def _load(
    model: ShippedModel, takes: str, inputs: tuple[TensorSpec, ...], gpu: int | None, threads: int
) -> Any:
    if takes == "tensor":
        return TensorModel(model.stored(), inputs, gpu, threads)
    return content_class(takes)(model.stored(), gpu, threads)
