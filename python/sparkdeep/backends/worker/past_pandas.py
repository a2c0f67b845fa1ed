"""Before Spark 4.1, the only UDF that gets batches is a pandas UDF. This takes Arrow through one.

pandas makes NaN of a null in an array, and a null of NaN. It fails on text that is not UTF-8, and
has no null struct. So the task's serializer, which Spark makes for this one UDF, is told to pass
Arrow arrays on as they are. A user's UDF before or after ours in the same worker still has pandas.
"""

import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from sparkdeep.errors import BackendError

Columns = tuple[pa.Array, ...]
_IS_NULL = "is null"


def run(
    compute: Callable[[Iterable[Columns]], Iterator[pa.Array]], batches: Iterator[Any]
) -> Iterator[Any]:
    """Call it from the UDF's own generator, with the `batches` that Spark gave that."""
    scopes = [frame.f_locals for frame, _ in traceback.walk_stack(None)]
    serializer = next((s["self"] for s in scopes if hasattr(s.get("self"), "_create_batch")), None)
    if serializer is None:
        raise BackendError(
            "The Python backend does not know this Spark's pandas UDFs. Use Spark 4.1 or later, "
            'or backend="jvm".'
        )
    if any(scope.get("iterator") is batches for scope in scopes):  # No UDF comes before ours.
        serializer.arrow_to_pandas = lambda column, *_, **__: column.combine_chunks()
    create_batch = serializer._create_batch

    def own_batch(result: tuple[Any, pa.DataType]) -> pa.RecordBatch:
        values, kind = result[:2]
        if not _holds_arrow(values):
            return create_batch(result)
        return pa.record_batch([_to_arrow(values).cast(kind)], ["_0"])

    serializer._create_batch = own_batch
    inputs = (tuple(map(_to_arrow, b if isinstance(b, tuple) else (b,))) for b in batches)
    return map(_to_pandas, compute(inputs))


def _to_pandas(array: pa.Array) -> Any:
    """With no copy. A struct is a frame, whose index tells which of its rows are null."""
    if not pa.types.is_struct(array.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    fields = map(pd.arrays.ArrowExtensionArray, array.flatten())
    frame = pd.DataFrame(dict(zip((field.name for field in array.type), fields, strict=True)))
    frame.index = pd.Index(array.is_null().to_numpy(zero_copy_only=False), name=_IS_NULL)
    return frame


def _holds_arrow(values: Any) -> bool:
    parts = [values] if isinstance(values, pd.Series) else [values[name] for name in values]
    return all(isinstance(part.dtype, pd.ArrowDtype) for part in parts)


def _to_arrow(values: Any) -> pa.Array:
    if isinstance(values, pd.DataFrame):
        is_null = values.index if values.index.name == _IS_NULL else values.isna().all(axis=1)
        fields = [_to_arrow(values[name]) for name in values]
        return pa.StructArray.from_arrays(fields, list(values), mask=pa.array(is_null, pa.bool_()))
    array = values if isinstance(values, pa.Array) else pa.array(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
