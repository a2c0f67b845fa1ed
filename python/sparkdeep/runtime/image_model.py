"""A loaded image model: images in, the graph's scores and features out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkdeep.errors import ModelError
from sparkdeep.models.description import DESCRIPTION, GRAPH
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.decode import RowImage, UnreadableImage, decode
from sparkdeep.runtime.engine import open_session
from sparkdeep.runtime.resize import resize

_FLOATS = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(double)": "float64"}
_ELEMENTS = _FLOATS | {"tensor(uint8)": "uint8"}


class RawOutputs(NamedTuple):
    """A graph's outputs for one image, flattened. Only those that the model has mean anything."""

    scores: NDArray[np.float32]
    features: NDArray[np.float32]


class ImageModel:
    def __init__(self, stored: StoredModel, gpu: int | None, threads: int) -> None:
        self.description = description = stored.describe()
        self._name = stored.name
        self._rule = rule = description.preprocessing
        sides = (rule.height, rule.width)
        self._shape = (*sides, 3) if rule.layout == "NHWC" else (3, *sides)
        self._wanted = [name for name in (description.scores, description.features) if name]
        self._session = open_session(stored.name, stored.folder / GRAPH, gpu, threads)
        if problem := self._mismatch():
            raise ModelError(f"{stored.name} does not match its {DESCRIPTION}: {problem}.")
        (self._input,) = self._session.get_inputs()
        batch = self._input.shape[0] if self._input.shape else None
        self._fixed_batch = batch if _is_fixed(batch) else None

        # For each of the model's channels, the input value of each sample, as timm computes it.
        mean, std = (np.array(values, np.float32)[:, None] for values in (rule.mean, rule.std))
        levels = (np.arange(256, dtype=np.float32) / 255 - mean) / std
        element = _ELEMENTS[self._input.type]
        self._levels = (levels.round().clip(0, 255) if element == "uint8" else levels).astype(
            element
        )

    def run(self, images: Sequence[RowImage]) -> list[RawOutputs | str]:
        """For each image, its outputs or why it cannot be read."""
        crops: list[NDArray[np.uint8] | str] = []
        for image in images:
            try:
                crops.append(resize(decode(image), self._rule))
            except UnreadableImage as error:
                crops.append(str(error))
        good = [crop for crop in crops if not isinstance(crop, str)]
        step = self._fixed_batch or max(len(good), 1)
        outputs = (
            row for i in range(0, len(good), step) for row in self._infer(good[i : i + step])
        )
        return [crop if isinstance(crop, str) else next(outputs) for crop in crops]

    def _infer(self, crops: list[NDArray[np.uint8]]) -> list[RawOutputs]:
        rows = self._fixed_batch or len(crops)
        batch = np.zeros((rows, *self._shape), self._levels.dtype)
        planes = batch.transpose(0, 3, 1, 2) if self._rule.layout == "NHWC" else batch
        for row, crop in enumerate(crops):
            for channel in range(3):
                source = 2 - channel if self._rule.channel_order == "BGR" else channel
                self._levels[channel].take(crop[..., source], out=planes[row, channel], mode="clip")
        results = self._session.run(self._wanted, {self._input.name: batch})
        for name, result in zip(self._wanted, results, strict=True):
            if result.shape[:1] != (rows,):
                raise ModelError(
                    f"The output '{name}' of {self._name} has shape {result.shape} for a batch of "
                    f"{rows}. Its first dimension must be the batch."
                )
        scores, features = (results[i].reshape(rows, -1).astype(np.float32) for i in (0, -1))
        labels = self.description.labels
        if self.description.scores and labels and scores.shape[1] != len(labels):
            raise ModelError(
                f"{self._name} gives {scores.shape[1]} scores, but has {len(labels)} labels."
            )
        return [RawOutputs(scores[i], features[i]) for i in range(len(crops))]

    def _mismatch(self) -> str | None:
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or not self._fits(inputs[0]):
            takes = " and ".join(f"{node.type} {node.shape}" for node in inputs)
            shape = ", ".join(map(str, self._shape))
            return (
                f"it must take one float or uint8 tensor of shape [N, {shape}], but takes {takes}"
            )
        usable = [node.name for node in self._session.get_outputs() if node.type in _FLOATS]
        for name in self._wanted:
            if name not in usable:
                return f"it has no float output '{name}', only: {', '.join(usable)}"
        return None

    def _fits(self, node: Any) -> bool:
        if node.type not in _ELEMENTS or len(node.shape) not in (0, 4):
            return False
        pairs = zip(node.shape[1:], self._shape, strict=False)
        return all(has == needs for has, needs in pairs if _is_fixed(has))


def _is_fixed(dimension: object) -> bool:
    return isinstance(dimension, int) and dimension > 0
