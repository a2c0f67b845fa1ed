"""A score for each class, as probabilities (`scores`) or as the likeliest classes (`labels`).
The only score of a model of pairs is its `relevance`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkdeep.decoders.decoder import Decoder, Options, flat_rows, float_lists, lists_of
from sparkdeep.errors import ModelError
from sparkdeep.models.constants import constant
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor

_CLASS = pa.struct({"index": pa.int32(), "label": pa.string(), "probability": pa.float32()})


class _Classes(NamedTuple):
    """The graph's output that has their scores, what that still needs, and their names, if any."""

    tensor: str
    activation: str
    labels: Sequence[str]


def offered(model: StoredModel, options: Options) -> dict[str, Decoder]:
    description = model.describe()
    if not description.scores:
        return {}
    classes = _Classes(description.scores, description.activation, description.labels)
    if own := options.get("labels"):
        classes = _Classes(description.scores, "softmax" if len(own) > 1 else "sigmoid", own)
    elif description.input == "pair" and len(description.labels) == 1:
        return {"relevance": Relevance(classes)}
    top_k = options.get("top_k", constant("classes.top_k"))
    return {"labels": TopClasses(classes, top_k), "scores": Probabilities(classes)}


class Probabilities(Decoder):
    arrow_type = pa.list_(pa.float32())

    def __init__(self, classes: _Classes) -> None:
        self.tensors, self._classes = (classes.tensor,), classes

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        return float_lists(_probabilities(tensors[0], self._classes, model))


class Relevance(Probabilities):
    arrow_type = pa.float32()

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        return super().decode(tensors, notes, model).flatten()


class TopClasses(Decoder):
    """Best first, ties by index, NaN last."""

    arrow_type = pa.list_(_CLASS)

    def __init__(self, classes: _Classes, top_k: int) -> None:
        self.tensors, self._classes, self._top_k = (classes.tensor,), classes, top_k

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        chances, names = _probabilities(tensors[0], self._classes, model), self._classes.labels
        best = np.argsort(-chances, axis=1, kind="stable")[:, : self._top_k]
        fields = (
            pa.array(best.astype(np.int32).ravel()),
            pa.array(
                [names[index] if names else str(index) for index in best.ravel().tolist()],
                pa.string(),
            ),
            pa.array(np.take_along_axis(chances, best, axis=1).ravel()),
        )
        return lists_of(pa.StructArray.from_arrays(fields, fields=list(_CLASS)), len(best))


def _probabilities(tensor: Tensor, classes: _Classes, model: LoadedModel) -> Tensor:
    scores = flat_rows(tensor)
    if (count := len(classes.labels)) and scores.shape[1] != count:
        raise ModelError(f"{model.name} gives {scores.shape[1]} scores, but has {count} labels.")
    with np.errstate(over="ignore", invalid="ignore"):
        if classes.activation == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        elif classes.activation == "sigmoid":
            scores = 1 / (1 + np.exp(-scores))
    return scores.astype(np.float32)
