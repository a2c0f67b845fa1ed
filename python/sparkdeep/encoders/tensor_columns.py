"""Reads Arrow columns as rows of a model's input. `docs/tensors.md` has the rules."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.encoders.scalar_columns import as_doubles
from sparkdeep.encoders.tensor_rows import Rows
from sparkdeep.errors import InputError
from sparkdeep.runtime.signature import Tensor, TensorSpec, show

_DENSE_VECTOR = 1


def _is_list(column: pa.Array) -> bool:
    return bool(pa.types.is_list(column.type) or pa.types.is_large_list(column.type))


def _starts_and_items(column: pa.Array) -> tuple[Tensor, pa.Array]:
    """Where each list or map starts, and their items. No items lie under a null."""
    offsets = column.offsets.to_numpy().astype(np.int64)
    return offsets - offsets[0], column.values.slice(offsets[0], offsets[-1] - offsets[0])


class TensorColumn:
    def __init__(self, spec: TensorSpec, nulls_are_nan: bool) -> None:
        self._spec, self._nulls_are_nan = spec, nulls_are_nan

    def read(self, column: pa.Array) -> Rows:
        """`column` has no null row, and a type that fits."""
        if pa.types.is_struct(column.type):
            return self._vectors(column)
        if pa.types.is_map(column.type):
            starts, entries = _starts_and_items(column)
            indices = self._indices(entries.field(0), self._spec.width)
            return Rows(self._fixed(len(column)), starts, self._values(entries.field(1)), indices)
        if not _is_list(column):
            return Rows(self._fixed(len(column)), np.arange(len(column) + 1), self._values(column))
        starts, items = _starts_and_items(column)
        if _is_list(items):
            return self._nested(starts, items)
        return Rows(self._flat_shapes(np.diff(starts)), starts, self._values(items))

    def _fail(self, found: str) -> InputError:
        spec = self._spec
        return InputError(
            f"The input '{spec.name}' takes {spec.element} {show(spec.row_shape)} in each row, "
            f"but a row has {found}."
        )

    def _fixed(self, count: int) -> Tensor:
        shape = np.array(self._spec.row_shape, np.int64)
        return np.broadcast_to(shape, (count, len(shape)))

    def _flat_shapes(self, sizes: Tensor) -> Tensor:
        shapes, width = self._fixed(len(sizes)), self._spec.width
        known = math.prod(side for side in self._spec.row_shape if side >= 0)
        wrong = sizes != width if width >= 0 else (sizes % max(known, 1) != 0) | (known == 0)
        if wrong.any():
            raise self._fail(f"{sizes[wrong][0]} values")
        return shapes if width >= 0 else np.where(shapes < 0, (sizes // known)[:, None], shapes)

    def _nested(self, starts: Tensor, items: pa.Array) -> Rows:
        sides = [np.diff(starts)]
        while _is_list(items):
            if items.null_count:
                raise self._fail("a null inside it")
            inner, items = _starts_and_items(items)
            lengths, counts = np.diff(inner), np.diff(starts)
            side = np.full(len(counts), max(self._spec.row_shape[len(sides)], 0))
            side[counts > 0] = lengths[starts[:-1][counts > 0]]
            if (np.repeat(side, counts) != lengths).any():
                raise self._fail("inner arrays of different lengths")
            sides.append(side)
            starts = inner[starts]
        shapes, needed = np.stack(sides, axis=1), self._fixed(1)
        wrong = ((needed >= 0) & (shapes != needed)).any(axis=1)
        if wrong.any():
            raise self._fail(f"shape {show(shapes[wrong][0])}")
        return Rows(shapes, starts, self._values(items))

    def _vectors(self, column: pa.Array) -> Rows:
        dense = column.field("type").to_numpy() == _DENSE_VECTOR
        starts, items = _starts_and_items(column.field("values"))
        counts = np.diff(starts)
        stated = column.field("size").to_numpy(zero_copy_only=False)
        sizes = np.where(dense, counts, stated).astype(np.int64)
        rows = Rows(self._flat_shapes(sizes), starts, self._values(items))
        if dense.all():
            return rows
        limits = self._spec.width if self._spec.width >= 0 else sizes[~dense].repeat(counts[~dense])
        indices = self._indices(column.field("indices").flatten(), limits)
        if not dense.any():
            return rows._replace(indices=indices)
        mixed = rows.as_sparse()
        assert mixed.indices is not None
        mixed.indices[np.repeat(~dense, counts)] = indices
        return mixed

    def _indices(self, keys: pa.Array, limit: Any) -> Tensor:
        indices: Tensor = keys.to_numpy() if len(keys) else np.zeros(0, np.int64)
        wrong = (indices < 0) | (indices >= limit)
        if wrong.any():
            raise self._fail(f"the index {indices[wrong][0]}")
        return indices

    def _values(self, items: pa.Array) -> Tensor:
        if items.null_count and not self._spec.is_floating:
            raise self._fail("a null inside it")
        if items.null_count and not self._nulls_are_nan:
            raise self._fail('a null inside it. With nulls="nan", that is passed on as NaN')
        if items.null_count or pa.types.is_decimal(items.type):
            items = as_doubles(items)  # NumPy gets NaN for each null.
        if self._spec.element == "string":
            texts = items.cast(pa.large_binary()).to_pylist()
            return np.array([text.decode(errors="replace") for text in texts], object)
        values: Tensor = items.to_numpy(zero_copy_only=False)
        dtype = np.dtype(self._spec.dtype)
        if dtype.kind in "iu" and len(values) and not np.can_cast(values.dtype, dtype):
            for value in (int(values.min()), int(values.max())):
                if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                    raise self._fail(f"the value {value}")
        with np.errstate(over="ignore"):
            if dtype == np.float16:  # By way of a float, as on the JVM.
                values = values.astype(np.float32, copy=False)
            return values.astype(dtype, copy=False)
