"""Between the Python values of a list or an RDD, and the Arrow columns that both backends take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa
from pyspark.sql import Row

from sparkdeep.backends.shipping.functions import RowFunction
from sparkdeep.errors import InputError

_MAX_BYTES = 8 << 20


def to_columns(
    function: RowFunction, items: Iterable[Any], max_rows: int = 4096
) -> Iterator[list[pa.Array]]:
    """Batches of a column for each argument. A batch ends where the items' types change."""
    rows: list[list[Any]] = []
    kinds: list[Any] = []
    size = 0
    for item in items:
        row = _arguments(function, item)
        if row is None:
            row = [None] * len(rows[-1] if rows else function.arguments)
        own = list(map(_kind, row))
        if len(rows) == max_rows or size > _MAX_BYTES or not _fit_together(kinds, own):
            yield list(map(_column, zip(*rows, strict=True)))
            rows, kinds, size = [], [], 0
        rows.append(row)
        kinds = [new or old for new, old in zip(own, kinds or own, strict=True)]
        size += sum(map(arrow_bytes, row))
    if rows:
        yield list(map(_column, zip(*rows, strict=True)))


def as_collected(column: pa.Array) -> list[Any]:
    """A column's values as `DataFrame.collect` gives them."""
    if column.null_count:
        present = iter(as_collected(column.drop_null()))
        return [next(present) if is_valid else None for is_valid in column.is_valid().to_pylist()]
    if pa.types.is_struct(column.type):
        make_row = Row(*(field.name for field in column.type))
        return list(map(make_row, *map(as_collected, column.flatten())))
    if pa.types.is_map(column.type):
        return list(map(dict, column.to_pylist()))
    if pa.types.is_list(column.type):
        items, starts = as_collected(column.flatten()), column.offsets.to_numpy()
        return [items[start:end] for start, end in pairwise((starts - starts[0]).tolist())]
    values: list[Any] = column.to_numpy(zero_copy_only=False).tolist()
    return values


def _arguments(function: RowFunction, item: Any) -> list[Any] | None:
    """A value for each column, or None for an item that gives a null."""
    names = [argument.name for argument in function.arguments]
    if isinstance(item, Row) and set(getattr(item, "__fields__", ())) == set(names):
        item = item.asDict()
    if item is None:
        return [None] * len(names) if function.takes_nulls else None
    if names == [None]:
        values = [item]
    elif isinstance(item, Mapping) and any(isinstance(key, str) for key in item):
        values = function.in_order((), item)
    elif isinstance(item, Row) or (len(names) > 1 and isinstance(item, tuple | list)):
        values = list(item)
    else:
        values = [item]
    rules = function.rules_for(len(values)) or [function.arguments[0]] * len(values)
    if not function.takes_nulls and any(value is None for value in values):
        return None
    return [each.from_python(value) for each, value in zip(rules, values, strict=True)]


def _fit_together(kinds: list[Any], others: list[Any]) -> bool:
    pairs = zip(kinds, others, strict=False)
    return not kinds or (
        len(kinds) == len(others) and all(not a or b in (a, None) for a, b in pairs)
    )


def _kind(value: Any) -> Any:
    """Values of one kind can share an Arrow array. A null fits any."""
    if value is None:
        return None
    return (_kind(value[0]) if value else None,) if type(value) is list else type(value)


def arrow_bytes(value: Any) -> int:
    """About how much a value takes in Arrow."""
    if isinstance(value, list):
        return len(value) * arrow_bytes(value[0]) if value else 0
    if isinstance(value, dict):
        return sum(map(arrow_bytes, value.values()))
    return len(value) if isinstance(value, bytes | str) else getattr(value, "nbytes", 8)


def _column(values: Sequence[Any]) -> pa.Array:
    example = next((value for value in values if value is not None), None)
    try:
        return pa.array(values, getattr(example, "ARROW_TYPE", None))
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"A row mixes types, or has a number too large: {error}") from None
