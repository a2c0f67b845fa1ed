"""Runs any model on one task's batches, and chooses their size."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import pyarrow as pa

from sparkdeep.backends.shipping.functions import ModelRowFunction
from sparkdeep.backends.worker import loading, remembered
from sparkdeep.encoders.encoder import Pace
from sparkdeep.models.constants import constant
from sparkdeep.runtime.loaded_model import LoadedModel

# Spark may ask for a row's result twice in one query, so results are remembered if that adds at
# most this share to the model's time. A query's first rows always are, since they cost little.
_MAX_REMEMBERING_SHARE = 0.05
_FIRST_ROWS = 256
_FIRST_BYTES = 1 << 20


@dataclass
class _History:
    """What this process knows of a function's earlier batches."""

    pace: Pace | None = None
    is_worth_remembering: bool = True
    query: str | None = None
    first_rows_left: int = 0


@lru_cache(maxsize=256)
def _history(function_json: str) -> _History:
    return _History()


class ModelRunner:
    def __init__(self, function: ModelRowFunction) -> None:
        self._function, self._json = function, function.to_json()
        self._gpu, self._query = loading.gpu_for(function.device), loading.current_query()
        self._history, self._batch_size = _history(self._json), 0
        if self._history.query != self._query:
            self._history.query = self._query
            self._history.first_rows_left = 0 if self._query is None else _FIRST_ROWS
        self.on_gpu, self.result_type = self._gpu is not None, function.inference.arrow_type

    def next_batch_size(self) -> int:
        asked, history = self._function.batch_size, self._history
        if history.pace is None:
            most = constant("batch.unmeasured_rows")
        else:
            encoder = self._function.inference.encoder
            asked = asked or encoder.next_batch_size(self._batch_size, history.pace, self.on_gpu)
            most = max(int(constant("batch.max_bytes") / history.pace.result_bytes), 1)
        if history.first_rows_left > 0 and not history.is_worth_remembering:
            most = min(most, history.first_rows_left)
        self._batch_size = min(asked or most, most)
        return self._batch_size

    def model(self) -> LoadedModel:
        """Call this on the task's thread."""
        return loading.load(self._function.model, self._gpu)

    def prepare(self) -> Callable[[Sequence[pa.Array]], pa.Array]:
        """A function of a batch with no nulls, for any thread. Call this on the task's thread."""
        compute = partial(self._compute, self.model())
        history, scope = self._history, f"{self._json} {self._gpu}"
        if not remembered.is_possible():
            return compute
        if self._function.cache_bytes:
            store = remembered.feature_cache(self._function.cache_bytes)
        elif self._query and (history.is_worth_remembering or history.first_rows_left > 0):
            store, scope = remembered.recent_results(), f"{scope} {self._query}"
        else:
            return compute
        return partial(remembered.through, store, scope, self.result_type, compute)

    def _compute(self, model: LoadedModel, columns: Sequence[pa.Array]) -> pa.Array:
        start, rows, history = time.perf_counter(), len(columns[0]), self._history
        results = self._function.inference.run(columns, model, self._function.batch_size)
        seconds, result_bytes = time.perf_counter() - start, max(results.nbytes, rows)
        input_bytes = sum(each.nbytes for each in columns)
        history.pace = Pace(seconds / rows, input_bytes / rows, result_bytes / rows)
        cost = remembered.seconds_for(rows, input_bytes, result_bytes)
        history.is_worth_remembering = cost <= _MAX_REMEMBERING_SHARE * seconds
        history.first_rows_left -= max(rows, _FIRST_ROWS * result_bytes // _FIRST_BYTES)
        return results
