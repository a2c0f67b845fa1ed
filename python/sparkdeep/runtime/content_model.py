"""What image and text models share: content in, the graph's scores and features out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkdeep.errors import ModelError
from sparkdeep.models.description import DESCRIPTION, GRAPH
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.onnx_model import Feeds, OnnxModel
from sparkdeep.runtime.signature import Signature, signature_of


class RawOutputs(NamedTuple):
    """A graph's outputs for one row, flattened. Only those that the model has mean anything."""

    scores: NDArray[np.float32]
    features: NDArray[np.float32]


class ContentModel:
    def __init__(self, stored: StoredModel, gpu: int | None, threads: int) -> None:
        self.description = description = stored.describe()
        self._name = stored.name
        self._wanted = [name for name in (description.scores, description.features) if name]
        self._onnx = OnnxModel(stored.name, stored.folder / GRAPH, gpu, threads)

    @staticmethod
    def needs(stored: StoredModel, signature: Signature) -> str | None:
        """What the graph would have to take, if it does not."""
        raise NotImplementedError

    def run(self, rows: Sequence[Any]) -> list[RawOutputs | str]:
        """For each row, its outputs or why it cannot be read."""
        raise NotImplementedError

    def _infer(self, count: int, feed: Callable[[slice], Feeds], limit: int) -> list[RawOutputs]:
        rows: list[RawOutputs] = []
        labels = self.description.labels
        for outputs in self._onnx.run(count, feed, list(dict.fromkeys(self._wanted)), limit):
            scores, features = (
                outputs[i].reshape(len(outputs[i]), -1).astype(np.float32, copy=False)
                for i in (0, -1)
            )
            if self.description.scores and labels and scores.shape[1] != len(labels):
                raise ModelError(
                    f"{self._name} gives {scores.shape[1]} scores, but has {len(labels)} labels."
                )
            rows += map(RawOutputs, scores, features)
        return rows


def content_class(kind: str) -> type[ContentModel]:
    """Imports Pillow only for images, and the tokenizers only for text."""
    if kind == "text":
        from sparkdeep.runtime.text_model import TextModel

        return TextModel
    from sparkdeep.runtime.image_model import ImageModel

    return ImageModel


def checked(model: StoredModel) -> StoredModel:
    """`model`, if its graph loads, and takes and gives what its description says."""
    description, signature = model.describe(), signature_of(model)
    usable = [spec.name for spec in signature.outputs if spec.is_floating]
    problems = [
        f"it has no float output '{name}', only: {', '.join(usable)}"
        for name in (description.scores, description.features)
        if name and name not in usable
    ]
    if description.input != "tensor" and (
        needed := content_class(description.input).needs(model, signature)
    ):
        inputs = " and ".join(f"{spec.name}: {spec}" for spec in signature.inputs)
        problems.insert(0, f"it must take {needed}, but takes {inputs}")
    if problems:
        raise ModelError(f"{model.name} does not match its {DESCRIPTION}: {problems[0]}.")
    return model
