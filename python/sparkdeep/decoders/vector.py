"""A row's `features`, as one flat vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.decoders.decoder import Decoder, Options, flat_rows, float_lists
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor


def offered(model: StoredModel, options: Options) -> dict[str, Decoder]:
    description = model.describe()
    normalize = options.get("normalize", description.normalize)
    return {"features": Vector(description.features, normalize)} if description.features else {}


class Vector(Decoder):
    """Pools a text's tokens, if the description says so. A zero vector is never normalized."""

    arrow_type = pa.list_(pa.float32())

    def __init__(self, tensor: str, normalize: bool) -> None:
        self.tensors, self._normalize = (tensor,), normalize

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        vectors, pooling = flat_rows(tensors[0]), model.description.pooling
        if pooling in ("mean", "cls"):
            token_count = len(notes[0].sequences[0].ids)
            if vectors.shape[1] % token_count:
                raise ModelError(f"{model.name} has pooling, but no features for each token.")
            tokens = vectors.reshape(len(vectors), token_count, -1)
            vectors = tokens[:, 0] if pooling == "cls" else tokens.mean(axis=1)
        if self._normalize:
            lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
            vectors = vectors / np.where(lengths == 0, 1, lengths)
        return float_lists(vectors)
