"""The objects that a detector found (`objects`), with their boxes in the upright photo's pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.decoders.decoder import Decoder, Options
from sparkdeep.errors import ModelError
from sparkdeep.models.constants import constant
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.geometry import axes
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor, show

SIDES = ("left", "top", "right", "bottom")
DEFAULT_THRESHOLD = constant("objects.threshold_percent") / 100
_BOX = pa.struct(dict.fromkeys(SIDES, pa.float32()))
_OBJECT = pa.struct(
    {"index": pa.int32(), "label": pa.string(), "probability": pa.float32(), "box": _BOX}
)


def offered(model: StoredModel, options: Options) -> dict[str, Decoder]:
    tensor, threshold = model.describe().objects, options.get("threshold", DEFAULT_THRESHOLD)
    top_k = options.get("top_k", constant("objects.top_k"))
    return {"objects": Objects(tensor, threshold, top_k)} if tensor else {}


class Objects(Decoder):
    """A row of the graph has six values for each candidate: its four sides as fractions of the
    input, its probability and its class. The note is the photo's width and height."""

    arrow_type = pa.list_(_OBJECT)

    def __init__(self, tensor: str, threshold: float, top_k: int) -> None:
        self.tensors, self._threshold, self._top_k = (tensor,), threshold, top_k

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        if tensors[0].ndim != 3 or tensors[0].shape[2] != 6:
            shape = show(tensors[0].shape[1:])
            raise ModelError(f"{model.name} gives objects of shape {shape}, not [?, 6].")
        rows = zip(tensors[0].astype(np.float32).astype(np.float64), notes, strict=True)
        return pa.array([self._objects(row, size, model) for row, size in rows], self.arrow_type)

    def _objects(self, found: Tensor, size: tuple[int, int], model: LoadedModel) -> list[Any]:
        found = found[found[:, 4] > self._threshold]
        found = found[np.argsort(-found[:, 4], kind="stable")[: self._top_k]]
        for place, axis in enumerate(axes(*size, model.description.preprocessing) * 2):
            pixels = (found[:, place] * axis.size + axis.offset) * axis.length / axis.resized
            found[:, place] = pixels.clip(0, axis.length)
        names = model.description.labels

        def label(index: int) -> str:
            return str(names[index] if 0 <= index < len(names) else index)

        return [(int(k), label(int(k)), chance, tuple(box)) for *box, chance, k in found.tolist()]
