"""A row function in each of the forms that Spark calls."""

import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from sparkdeep.backends.shipping.functions import RowFunction
from sparkdeep.backends.shipping.python_values import as_collected, to_columns
from sparkdeep.backends.worker.batches import run_batches


def on_items(function: RowFunction, items: Iterable[Any]) -> Iterator[Any]:
    """The result for each of Python's values, as `collect` would give it."""
    for results in run_batches(function, to_columns(function, items)):
        yield from as_collected(results)


def on_pairs(function: RowFunction, pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """From `(key, input)` to `(key, result)`."""
    keys: deque[Any] = deque()

    def inputs() -> Iterator[Any]:
        for key, value in pairs:
            keys.append(key)
            yield value

    return ((keys.popleft(), result) for result in on_items(function, inputs()))


def for_arrow(function: RowFunction) -> Callable[..., Any]:
    def run(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
        inputs = (batch if isinstance(batch, tuple) else (batch,) for batch in batches)
        return _sent_at_once(run_batches(function, inputs))

    run.__name__ = function.name
    return run


def for_pandas(function: RowFunction) -> Callable[..., Any]:
    import pandas as pd

    def run(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        from sparkdeep.backends.worker import past_pandas

        yield from _sent_at_once(past_pandas.run(partial(run_batches, function), batches))

    run.__name__ = function.name
    return run


def _sent_at_once(results: Iterator[Any]) -> Iterator[Any]:
    """The JVM keeps each row until its result is back, and a worker sends nothing until it has
    64 KB. Small results of large rows would fill the heap. Only Spark's frames have the stream."""
    streams = (frame.f_locals.get("outfile") for frame, _ in traceback.walk_stack(None))
    stream = next(filter(None, streams), None)
    for each in results:
        yield each
        if stream is not None:
            stream.flush()
