"""Joins scalar columns into the values of a graph's input, and makes NaN of nulls if asked."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkdeep.runtime.signature import TensorSpec


def spans(inputs: Sequence[TensorSpec], is_scalar: Sequence[bool]) -> list[range] | None:
    """For each input, the places of the columns that feed it, if those are the right number."""
    found, start, count = [], 0, len(is_scalar)
    for others, spec in zip(reversed(range(len(inputs))), inputs, strict=True):
        is_spread = count > len(inputs) and start < count and is_scalar[start]
        width = spec.width if spec.width >= 0 else max(count - start - others, 1)
        found.append(range(start, start := start + (width if is_spread else 1)))
    return found if start == count else None


def as_doubles(numbers: pa.Array) -> pa.Array:
    if pa.types.is_decimal(numbers.type):  # Arrow's own cast rounds twice.
        numbers = numbers.cast(pa.string())
    return numbers.cast(pa.float64(), safe=False)


def joined(spec: TensorSpec, columns: Sequence[pa.Array], nulls_are_nan: bool) -> pa.Array:
    """A list of each row's values. It is null if one of them is, unless that becomes NaN."""
    rows, width = len(columns[0]), len(columns)
    if spec.is_floating:
        matrix = np.empty((width, rows), np.float64 if spec.element == "double" else np.float32)
        with np.errstate(over="ignore"):
            for place, column in enumerate(columns):
                exact = column if pa.types.is_floating(column.type) else as_doubles(column)
                matrix[place] = exact.to_numpy(zero_copy_only=False)
        items = pa.array(matrix.T.ravel())
    else:
        kind = {"bool": pa.bool_(), "string": pa.large_binary()}.get(spec.element, pa.int64())
        in_rows = np.arange(rows * width).reshape(width, rows).T.ravel()
        items = pa.concat_arrays([column.cast(kind) for column in columns]).take(in_rows)
    with_nulls = [] if spec.is_floating and nulls_are_nan else [c for c in columns if c.null_count]
    is_null = np.logical_or.reduce([np.asarray(column.is_null()) for column in with_nulls])
    starts = np.arange(rows + 1, dtype=np.int32) * width
    return pa.ListArray.from_arrays(starts, items, mask=pa.array(is_null) if with_nulls else None)
