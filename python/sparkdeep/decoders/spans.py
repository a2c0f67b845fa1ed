"""What a tagger found in a text (`spans`), as transformers' pipeline groups words into entities."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.decoders.decoder import Decoder, Options
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor
from sparkdeep.runtime.tokens import Words

_OUTSIDE = "O"
_SPAN = pa.struct(
    {
        "label": pa.string(),
        "text": pa.string(),
        "start": pa.int32(),
        "end": pa.int32(),
        "probability": pa.float32(),
    }
)


def offered(model: StoredModel, options: Options) -> dict[str, Decoder]:
    tensor = model.describe().spans
    return {"spans": Spans(tensor)} if tensor else {}


class Spans(Decoder):
    """A row has each word's score for each class. Neighbours of one kind make a span, unless the
    second's label starts with `B-`. A span's probability is the mean of its words'."""

    arrow_type = pa.list_(_SPAN)

    def __init__(self, tensor: str) -> None:
        self.tensors = (tensor,)

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        labels = model.description.labels
        if tensors[0].shape[2:] != (len(labels),):
            raise ModelError(f"{model.name} must give each token a score for each of its labels.")
        rows = zip(tensors[0], notes, strict=True)
        spans = [list(_spans(scores, note.words, labels)) for scores, note in rows]
        return pa.array(spans, self.arrow_type)


def _spans(scores: Tensor, words: Words, labels: list[str]) -> Iterator[tuple[Any, ...]]:
    scores = scores.astype(np.float32, copy=False)
    chances = 1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1, dtype=np.float64)
    best = scores.argmax(axis=1)
    kinds = [label[2:] if label.startswith(("B-", "I-")) else label for label in labels]
    kind = np.array(list(map(kinds.index, kinds)))[best]
    begins = np.array([label.startswith("B-") for label in labels])[best]
    firsts = np.flatnonzero(begins | (np.diff(kind, prepend=-1) != 0)).tolist()
    for first, after in pairwise([*firsts, len(best)]):
        if (label := labels[best[first]].split("-", 1)[-1]) != _OUTSIDE:
            start, end = words.starts[first], words.ends[after - 1]
            yield label, words.text[start:end], start, end, chances[first:after].mean()
