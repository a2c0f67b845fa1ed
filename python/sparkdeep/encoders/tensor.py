"""For each of a graph's inputs a column, or a scalar column for each of its values. Rows run with
those of their own shape, never padded.

Sparse rows go to the graph that gathers weights, if the model has one. It takes `NAME.indices` and
`NAME.values` for each sparse input.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from sparkdeep.encoders.encoder import Encoder, Group, Pace, check_types
from sparkdeep.encoders.scalar_columns import joined, spans
from sparkdeep.encoders.tensor_arguments import tensor_argument
from sparkdeep.encoders.tensor_columns import TensorColumn
from sparkdeep.encoders.tensor_rows import Rows
from sparkdeep.errors import InputError, ModelError
from sparkdeep.models.constants import constant
from sparkdeep.models.description import GRAPH, SPARSE_GRAPH
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Signature, Tensor, signature_of

_RUNS_IN_A_BATCH = 8  # A batch has more overhead in Python than on the JVM, where it is one run.


class TensorEncoder(Encoder):
    may_find_rows_unreadable = False

    def __init__(self, model: StoredModel, nulls_are_nan: bool) -> None:
        self._name, self.takes_nulls = model.name, nulls_are_nan
        self._inputs = signature_of(model).inputs
        if not self._inputs:
            raise ModelError(f"{model.name} has no inputs.")
        for spec in self._inputs:
            spec.check_fits_a_column("input", model.name)
        self.arguments = tuple(map(tensor_argument, self._inputs))

    def checked(self, columns: Sequence[pa.Array], type_names: Sequence[str]) -> Sequence[pa.Array]:
        is_scalar = [not pa.types.is_nested(column.type) for column in columns]
        places = spans(self._inputs, is_scalar)
        if places is None:
            takes = " and ".join(f"{spec.name}: {spec}" for spec in self._inputs)
            raise InputError(f"{self._name} takes {takes}, but got {', '.join(type_names)}.")
        result = []
        for spec, argument, span in zip(self._inputs, self.arguments, places, strict=True):
            rule = argument.scalars.each if argument.scalars and len(span) > 1 else argument
            check_types([rule] * len(span), type_names[span.start : span.stop])
            own = columns[span.start : span.stop]
            may_be_nan = self.takes_nulls and spec.is_floating and spec.width == 1
            is_joined = len(own) > 1 or (may_be_nan and is_scalar[span.start])
            result.append(joined(spec, own, self.takes_nulls) if is_joined else own[0])
        return result

    def needs_of_graph(self, signature: Signature) -> None:
        return None

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        if on_gpu:
            fitting = constant("tensor.gpu_batch_bytes") / max(pace.input_bytes, pace.result_bytes)
            return max(min(int(fitting), constant("tensor.gpu_max_batch")), 1)
        size = min(
            constant("tensor.batch_milliseconds") / 1000 / pace.seconds,
            constant("tensor.batch_result_bytes") / pace.result_bytes,
            _RUNS_IN_A_BATCH * constant("tensor.run_max_rows"),
        )
        return max(int(size), 1)

    def encode(self, columns: Sequence[pa.Array], model: LoadedModel) -> Iterator[Group]:
        values = {
            s.name: TensorColumn(s, self.takes_nulls).read(c)
            for s, c in zip(self._inputs, columns, strict=True)
        }
        gathered = model.description.sparse_inputs
        if all(values[name].indices is None for name in gathered):
            gathered = []
        values |= {name: values[name].as_sparse() for name in gathered}
        shapes = {
            name: _padded_lengths(rows) if name in gathered else rows.shapes
            for name, rows in values.items()
        }
        for places in _equal_rows(np.hstack(list(shapes.values()))):
            sizes = {name: math.prod(shape[places[0]].tolist()) for name, shape in shapes.items()}
            yield _group(values, sizes, gathered, places, model)


def _padded_lengths(rows: Rows) -> Tensor:
    """One of a few lengths for each sparse row, so that rows which differ a little run together."""
    counts = np.maximum(np.diff(rows.starts), 1)
    step = np.maximum(1 << np.log2(counts).astype(np.int64) >> 3, 8)
    lengths: Tensor = (counts + step - 1) // step * step
    return lengths[:, None]


def _equal_rows(keys: Tensor) -> list[Tensor]:
    """The places of each set of equal rows in a matrix, in ascending order."""
    if (keys == keys[0]).all():
        return [np.arange(len(keys))]
    order = np.lexsort(keys.T)
    return np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)


def _group(
    values: dict[str, Rows],
    sizes: dict[str, int],
    gathered: list[str],
    places: Tensor,
    model: LoadedModel,
) -> Group:
    """`sizes` has the number of values in a row of each input."""
    sources: dict[str, Callable[[slice], Tensor]] = {}
    for name, rows in values.items():
        if name in gathered:
            indices, entries = rows.padded(places, sizes[name])
            sources[f"{name}.indices"] = indices.__getitem__
            sources[f"{name}.values"] = entries.__getitem__
        else:
            sources[name] = partial(lambda rows, part: rows.dense(places[part]), rows)
    row_bytes = max(sum(sizes[name] * rows.values.itemsize for name, rows in values.items()), 1)
    limit = constant("run.max_bytes") // row_bytes
    on_gpu = model.gpu is not None
    if gathered and not on_gpu:
        limit = min(
            limit, constant("tensor.run_sparse_values") // sum(map(sizes.__getitem__, gathered))
        )
    elif not on_gpu:
        in_cache = max(constant("tensor.run_bytes") // row_bytes, constant("tensor.run_min_rows"))
        limit = min(limit, in_cache, constant("tensor.run_max_rows"))
    return Group(
        places,
        lambda part: {name: source(part) for name, source in sources.items()},
        model.graph(SPARSE_GRAPH if gathered else GRAPH),
        limit,
    )
