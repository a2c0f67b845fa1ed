"""Runs a row function on Arrow columns, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from sparkdeep.backends.shipping.functions import (
    ModelRowFunction,
    PlainRowFunction,
    ReadFunction,
    RowFunction,
)
from sparkdeep.backends.shipping.python_values import arrow_bytes
from sparkdeep.backends.worker import files, gpu_batches
from sparkdeep.backends.worker.loading import spare_collector_the_imports
from sparkdeep.backends.worker.model_runner import ModelRunner
from sparkdeep.encoders.encoder import check_types
from sparkdeep.inference import placed
from sparkdeep.models.constants import constant
from sparkdeep.runtime.signature import Tensor

Columns = Sequence[pa.Array]
_PLAIN_BATCH_ROWS = 32
_PLAIN_BATCH_BYTES = 8 << 20


def run_batches(function: RowFunction, inputs: Iterable[Columns]) -> Iterator[pa.Array]:
    """The results for the rows of `inputs`, in short arrays, so that a limit ends early."""
    checked: Iterable[Columns] = (_with_checked_types(function, columns) for columns in inputs)
    if isinstance(function, ReadFunction):
        return _run_read(function, checked)
    if function.arguments[0].takes_images:
        read = function.files and ReadFunction.of(function.files, "missing is null")
        checked = files.with_bytes_of_images(checked, partial(_run_read, read) if read else None)
    if isinstance(function, PlainRowFunction):
        return (results for columns in checked for results in _run_plain(function, columns))
    assert isinstance(function, ModelRowFunction)
    return _run_model(function, checked)


def in_arrays(
    values: Iterable[Any], arrow_type: pa.DataType, max_rows: int = _PLAIN_BATCH_ROWS
) -> Iterator[pa.Array]:
    """One value can be a whole file or a photo's pixels, so an array ends at a few megabytes."""
    batch, size = [], 0
    for value in values:
        batch.append(value)
        size += arrow_bytes(value)
        if len(batch) == max_rows or size >= _PLAIN_BATCH_BYTES:
            yield pa.array(batch, arrow_type)
            batch, size = [], 0
    if batch:
        yield pa.array(batch, arrow_type)


def _run_read(function: ReadFunction, inputs: Iterable[Columns]) -> Iterator[pa.Array]:
    return in_arrays(files.contents(function, inputs), to_arrow_type(function.data_type))


def _run_plain(function: PlainRowFunction, columns: Columns) -> Iterator[pa.Array]:
    # Spark's strings need not be valid UTF-8.
    texts = (pa.string(), pa.large_string())
    columns = [each.cast(pa.large_binary()) if each.type in texts else each for each in columns]
    rows = ([cell.as_py() for cell in row] for row in zip(*columns, strict=True))
    results = (None if None in values else function.compute(*values) for values in rows)
    yield from in_arrays(results, to_arrow_type(function.data_type))
    spare_collector_the_imports()


def _run_model(function: ModelRowFunction, inputs: Iterable[Columns]) -> Iterator[pa.Array]:
    runner = ModelRunner(function)
    if runner.on_gpu:
        inputs = gpu_batches.prepared(function, runner.model, inputs)

    def jobs() -> Iterator[Callable[[], pa.Array]]:
        for columns in inputs:
            is_whole = reduce(np.logical_and, (np.asarray(each.is_valid()) for each in columns))
            whole_rows, start = np.flatnonzero(is_whole), 0
            if not len(whole_rows):  # Rows that are all null need no model.
                yield partial(pa.nulls, len(is_whole), runner.result_type)
            while len(whole_rows):
                size = runner.next_batch_size()
                places, whole_rows = whole_rows[:size] - start, whole_rows[size:]
                end = int(whole_rows[0]) if len(whole_rows) else len(is_whole)
                batch = [column[start:end] for column in columns]
                yield partial(_run_batch, runner.prepare(), batch, places)
                start = end
                spare_collector_the_imports()

    if runner.on_gpu:
        return gpu_batches.in_threads(
            jobs(), max(constant("gpu.runs_at_once"), gpu_batches.cores())
        )
    return (job() for job in jobs())


def _run_batch(compute: Callable[[Columns], pa.Array], batch: Columns, places: Tensor) -> pa.Array:
    """`places` are those of the rows that have no null."""
    count = len(batch[0])
    whole = batch if len(places) == count else [column.take(places) for column in batch]
    return placed([compute(whole)], places, count)


def _with_checked_types(function: RowFunction, columns: Columns) -> Columns:
    """A column for each argument."""
    function.rules_for(len(columns))
    type_names = [_spark_name(column.type) for column in columns]
    if isinstance(function, ModelRowFunction):
        return function.inference.encoder.checked(columns, type_names)
    check_types(function.arguments, type_names)
    return columns


@lru_cache(maxsize=64)
def _spark_name(arrow_type: pa.DataType) -> str:
    return from_arrow_type(arrow_type).simpleString()
