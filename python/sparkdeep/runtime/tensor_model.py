"""A loaded model of tensors. Rows run with those of their own shape, and are never padded."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sparkdeep.models.description import GRAPH, SPARSE_GRAPH
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.onnx_model import MAX_RUN_BYTES, Feeds, OnnxModel, Tensor
from sparkdeep.runtime.signature import TensorSpec

_GATHERED_ENTRIES = 4096  # The weights gathered in one run should fit the core's cache.
_CPU_RUN_BYTES = 1 << 19  # And so should its input.
_CPU_RUN_ROWS = 2048
_FIRST_PACE = 16
_MAX_PACE = 16384
_GPU_PACE = 64
_PACE_SECONDS = 0.05
_PACE_VALUES = 1 << 18


class Rows(NamedTuple):
    """Some rows of one input. Row `i` has the shape `shapes[i]`, and the `values` from `starts[i]`
    to `starts[i + 1]`. With `indices` they are sparse: those are their places in the flat row."""

    shapes: Tensor
    starts: Tensor
    values: Tensor
    indices: Tensor | None = None

    def as_sparse(self) -> "Rows":
        if self.indices is not None:
            return self
        return self._replace(indices=_spread(np.diff(self.starts))[1])

    def entries(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each value of `rows`: which of them has it, its place there, and that in `values`."""
        owner, place = _spread(self.starts[rows + 1] - self.starts[rows])
        return owner, place, self.starts[rows][owner] + place

    def dense(self, rows: Tensor) -> Tensor:
        """`rows`, which ascend and have one shape, as a tensor."""
        shape = self.shapes[rows[0]].tolist()
        if self.indices is not None:
            owner, _, source = self.entries(rows)
            result = np.zeros((len(rows), math.prod(shape)), self.values.dtype)
            result[owner, self.indices[source]] = self.values[source]
        elif rows[-1] - rows[0] < len(rows):
            result = self.values[self.starts[rows[0]] : self.starts[rows[-1] + 1]]
        else:
            result = self.values[self.starts[rows, None] + np.arange(math.prod(shape))]
        return result.reshape(len(rows), *shape)

    def padded(self, rows: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """The indices and values of sparse `rows`, filled up with zeros, which change no sum."""
        assert self.indices is not None
        counts = self.starts[rows + 1] - self.starts[rows]
        used = np.arange(length) < counts[:, None]
        together = rows[-1] - rows[0] < len(rows)
        whole = slice(self.starts[rows[0]], self.starts[rows[-1] + 1])
        source = whole if together else self.entries(rows)[2]
        indices, values = np.zeros(used.shape, np.int64), np.zeros(used.shape, self.values.dtype)
        indices[used], values[used] = self.indices[source], self.values[source]
        return indices, values[:, None]


def _spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _padded_lengths(rows: Rows) -> Tensor:
    """One of a few lengths, so that rows which differ a little can run together."""
    counts = np.maximum(np.diff(rows.starts), 1)
    step = np.maximum(1 << np.log2(counts).astype(np.int64) >> 3, 8)
    lengths: Tensor = (counts + step - 1) // step * step
    return lengths[:, None]


class TensorModel:
    """Sparse rows go to the graph that gathers weights, if the model has one. It takes
    `NAME.indices` and `NAME.values` for each sparse input. A graph loads when rows need it."""

    def __init__(
        self, stored: StoredModel, inputs: Sequence[TensorSpec], gpu: int | None, threads: int
    ) -> None:
        self._inputs, self._gpu = inputs, gpu
        self._gathered = [spec.name in stored.describe().sparse_inputs for spec in inputs]
        self._stored, self._threads = stored, threads
        self._graphs: dict[str, OnnxModel] = {}
        # How many rows make a batch that is long enough to pay for itself, and no longer.
        self.pace = _FIRST_PACE

    def run(
        self, columns: Sequence[Rows], wanted: Sequence[str]
    ) -> tuple[Tensor, list[list[Tensor]]]:
        """The order in which the rows ran, and the `wanted` outputs of each run."""
        pairs = list(zip(columns, self._gathered, strict=True))
        gathering = any(gathered and rows.indices is not None for rows, gathered in pairs)
        pairs = [(r.as_sparse(), True) if g and gathering else (r, False) for r, g in pairs]
        file = SPARSE_GRAPH if gathering else GRAPH
        if file not in self._graphs:
            name, folder = self._stored.name, self._stored.folder
            self._graphs[file] = OnnxModel(name, folder / file, self._gpu, self._threads)
        onnx = self._graphs[file]

        start = time.perf_counter()
        shapes = [_padded_lengths(rows) if gathered else rows.shapes for rows, gathered in pairs]
        keys = np.hstack(shapes)
        order = np.arange(len(keys))
        groups = [order]
        if (keys != keys[0]).any():
            order = np.lexsort(keys.T)
            groups = np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)
        runs: list[list[Tensor]] = []
        for group in groups:
            sizes = [math.prod(shape[group[0]].tolist()) for shape in shapes]
            feed, limit = self._feed(pairs, sizes, group)
            runs += onnx.run(len(group), feed, wanted, limit)

        values = max(sum(output[:1].size for output in runs[0]), 1)
        fitting = _PACE_SECONDS * len(keys) / max(time.perf_counter() - start, 1e-9)
        pace = int(min(fitting, _PACE_VALUES / values, 2 * self.pace, _MAX_PACE))
        self.pace = max(pace, 1 if self._gpu is None else _GPU_PACE)
        return order, runs

    def _feed(
        self, columns: list[tuple[Rows, bool]], sizes: list[int], group: Tensor
    ) -> tuple[Callable[[slice], Feeds], int]:
        """How to feed a group's rows, and how many of them fit in a run."""
        sources: dict[str, Callable[[slice], Tensor]] = {}
        entries = row_bytes = 0
        for spec, (rows, gathered), size in zip(self._inputs, columns, sizes, strict=True):
            row_bytes += size * rows.values.itemsize
            if gathered:
                entries += size
                indices, values = rows.padded(group, size)
                sources[f"{spec.name}.indices"] = indices.__getitem__
                sources[f"{spec.name}.values"] = values.__getitem__
            else:
                sources[spec.name] = partial(lambda rows, part: rows.dense(group[part]), rows)
        limit = MAX_RUN_BYTES // max(row_bytes, 1)
        if self._gpu is None:
            dense = min(max(_CPU_RUN_BYTES // max(row_bytes, 1), 64), _CPU_RUN_ROWS)
            limit = min(limit, _GATHERED_ENTRIES // entries if entries else dense)
        return lambda part: {name: source(part) for name, source in sources.items()}, limit
