"""Whether the model saw only a part of a row's text (`truncated`). It needs no run of the graph."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from sparkdeep.decoders.decoder import Decoder, Options
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor
from sparkdeep.runtime.tokens import TokenizedRow

TRUNCATED = "truncated"


def offered(model: StoredModel, options: Options) -> dict[str, Decoder]:
    description = model.describe()
    return {TRUNCATED: Truncated()} if description.tokenizer or description.text else {}


class Truncated(Decoder):
    arrow_type = pa.bool_()
    tensors = ()

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        return pa.array([isinstance(note, TokenizedRow) and note.is_truncated for note in notes])
