"""An output of a model of tensors, as it is: a scalar, nested arrays, or a ZipMap's map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.decoders.decoder import Decoder, Options, lists_of
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor, TensorSpec, signature_of


def offered(model: StoredModel, options: Options) -> dict[str, Decoder]:
    if model.describe().input != "tensor":
        return {}
    signature = signature_of(model)
    may_be_scalar = signature.fixed_batch == 1
    return {spec.name: PlainTensor(spec, model.name, may_be_scalar) for spec in signature.outputs}


class PlainTensor(Decoder):
    def __init__(self, spec: TensorSpec, model_name: str, may_be_scalar: bool) -> None:
        self.tensors = (spec.name,)
        self._spec, self._model_name, self._may_be_scalar = spec, model_name, may_be_scalar

    @property
    def arrow_type(self) -> pa.DataType:
        self._spec.check_fits_a_column("output", self._model_name, self._may_be_scalar)
        if keys := self._spec.keys:
            return pa.map_(pa.string() if isinstance(keys[0], str) else pa.int64(), pa.float32())
        return self._spec.arrow_type

    def decode(self, tensors: list[Tensor], notes: Sequence[Any], model: LoadedModel) -> pa.Array:
        (values,), keys = tensors, self._spec.keys
        if not keys:
            return _nested(values, self._spec.arrow_type)
        rows, count = values.shape
        if count != len(keys):
            raise ModelError(f"{model.name} gives {count} scores, but has {len(keys)} labels.")
        starts = np.arange(rows + 1, dtype=np.int32) * count
        every_key = pa.array(keys).take(np.tile(np.arange(count), rows))
        return pa.MapArray.from_arrays(starts, every_key, pa.array(values.ravel()))


def _nested(values: Tensor, kind: pa.DataType) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values.astype(np.float32) if values.dtype == np.float16 else values, kind)
    rows, length, *rest = values.shape
    return lists_of(_nested(values.reshape(rows * length, *rest), kind.value_type), rows)
