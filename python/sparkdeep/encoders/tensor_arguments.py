"""Which columns and Python values can feed a graph's input. `docs/tensors.md` has the rules."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

from sparkdeep.encoders.encoder import STRING_TYPES, Argument, Scalars
from sparkdeep.errors import InputError
from sparkdeep.runtime.signature import TensorSpec

_WHOLE = "tinyint|smallint|int|bigint"
_NUMBER = rf"{_WHOLE}|float|double|decimal\(\d+,\d+\)"
_VECTOR = "vector|struct<type:tinyint,size:int,indices:array<int>,values:array<double>>"
_SPARK_NAMES = {
    "float16": "float",
    "int64": "bigint",
    "int32": "int",
    "int16": "smallint",
    "int8": "tinyint",
    "uint8": "smallint",
    "bool": "boolean",
}


class _SparseVector(dict[str, Any]):
    ARROW_TYPE = pa.struct(
        {
            "type": pa.int8(),
            "size": pa.int32(),
            "indices": pa.list_(pa.int32()),
            "values": pa.list_(pa.float64()),
        }
    )


class _Map(list[tuple[Any, Any]]):
    ARROW_TYPE = pa.map_(pa.int64(), pa.float64())


def tensor_argument(spec: TensorSpec) -> Argument:
    others = {"bool": "boolean", "string": STRING_TYPES}
    leaf = f"(?:{_NUMBER if spec.is_floating else others.get(spec.element, _WHOLE)}|void)"
    rank = len(spec.row_shape)
    may_be_flat = rank > 0 and spec.row_shape.count(-1) <= 1
    options = {
        "void": True,
        "array<" * rank + leaf + ">" * rank: True,
        f"(?:array<{leaf}>)": may_be_flat,
        f"(?:{leaf})": spec.width == 1,
        _VECTOR: may_be_flat and spec.is_floating,
        f"map<(?:{_WHOLE}|void),{leaf}>": rank > 0 and spec.width >= 0 and spec.is_floating,
    }
    like = "array<" * rank + _SPARK_NAMES.get(spec.element, spec.element) + ">" * rank
    one = f"The input '{spec.name}' is {spec}, so each of its columns must be one such value"
    each = Argument(leaf, one, _from_python)
    return Argument(
        "|".join(pattern for pattern, fits in options.items() if fits),
        f"The input '{spec.name}' is {spec}, so it takes a column like {like}",
        _from_python,
        spec.name,
        Scalars(spec.width, each) if may_be_flat else None,
    )


def _from_python(value: Any) -> Any:
    if hasattr(value, "toArray"):  # An ML vector.
        if hasattr(value, "indices"):
            return _SparseVector(
                type=0, size=value.size, indices=value.indices, values=value.values
            )
        return value.toArray().tolist()
    if hasattr(value, "tolist"):  # NumPy's, or PyTorch's.
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return _Map((_from_python(key), _from_python(item)) for key, item in value.items())
    if isinstance(value, list | tuple | range):
        return [item if type(item) is float else _from_python(item) for item in value]
    raise InputError(f"A tensor cannot be a {type(value).__name__}.")
