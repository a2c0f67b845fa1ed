"""A loaded image model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkdeep.models.description import Preprocessing
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.content_model import ContentModel, RawOutputs
from sparkdeep.runtime.decode import RowImage, UnreadableImage, decode
from sparkdeep.runtime.onnx_model import MAX_RUN_BYTES, Feeds
from sparkdeep.runtime.resize import resize
from sparkdeep.runtime.signature import Signature

Crop = NDArray[np.uint8]


class Pixels:
    """Turns crops into a model's input."""

    def __init__(self, rule: Preprocessing, dtype: str = "float32") -> None:
        self._rule = rule
        sides = (rule.height, rule.width)
        self.shape = (*sides, 3) if rule.layout == "NHWC" else (3, *sides)
        # For each of the model's channels, the input value of each sample, as timm computes it.
        mean, std = (np.array(values, np.float32)[:, None] for values in (rule.mean, rule.std))
        levels = (np.arange(256, dtype=np.float32) / 255 - mean) / std
        self._levels = (levels.round().clip(0, 255) if dtype == "uint8" else levels).astype(dtype)

    def crop(self, image: RowImage) -> Crop | str:
        """The part of the image that the model sees, or why it cannot be read."""
        try:
            return resize(decode(image), self._rule)
        except UnreadableImage as error:
            return str(error)

    def batch(self, crops: Sequence[Crop]) -> NDArray[Any]:
        batch = np.empty((len(crops), *self.shape), self._levels.dtype)
        planes = batch.transpose(0, 3, 1, 2) if self._rule.layout == "NHWC" else batch
        for row, crop in enumerate(crops):
            for channel in range(3):
                source = 2 - channel if self._rule.channel_order == "BGR" else channel
                self._levels[channel].take(crop[..., source], out=planes[row, channel], mode="clip")
        return batch


class ImageModel(ContentModel):
    def __init__(self, stored: StoredModel, gpu: int | None, threads: int) -> None:
        super().__init__(stored, gpu, threads)
        (self._input,) = self._onnx.signature.inputs
        assert self.description.preprocessing
        self._pixels = Pixels(self.description.preprocessing, self._input.dtype)
        self._limit = MAX_RUN_BYTES // (4 * int(np.prod(self._pixels.shape)))

    @staticmethod
    def needs(stored: StoredModel, signature: Signature) -> str | None:
        rule = stored.describe().preprocessing
        assert rule
        shape = Pixels(rule).shape
        if len(signature.inputs) == 1:
            (spec,) = signature.inputs
            sides = all(has in (-1, n) for has, n in zip(spec.row_shape, shape, strict=False))
            if (
                (spec.is_floating or spec.element == "uint8")
                and len(spec.shape) in (0, 4)
                and sides
            ):
                return None
        return f"one float or uint8 tensor of shape [N, {', '.join(map(str, shape))}]"

    def run(self, rows: Sequence[RowImage]) -> list[RawOutputs | str]:
        crops = [self._pixels.crop(image) for image in rows]
        good = [crop for crop in crops if not isinstance(crop, str)]

        def feed(part: slice) -> Feeds:
            return {self._input.name: self._pixels.batch(good[part])}

        outputs = iter(self._infer(len(good), feed, self._limit))
        return [crop if isinstance(crop, str) else next(outputs) for crop in crops]
