"""Each query's best matches among a stream of vectors.

A matrix product of floats only tells which pairs are worth scoring. Those are scored in doubles.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkdeep.runtime.signature import Tensor

METRICS = ("cosine", "dot", "euclidean")
SCHEMA = "query_id long, match_id long, tie long, closeness double, score double"

_BLOCK_VALUES = 1 << 22  # Of the corpus, at once.
_MOST_BLOCK_ROWS = 16_384
_QUERIES_AT_ONCE = 256
_SCORED_VALUES = 1 << 16  # So that the pairs that are being scored stay in a core's cache.


class _Run(NamedTuple):
    """The rows of a batch that have one cell and side."""

    cell: int
    is_corpus: bool
    rows: pa.RecordBatch


class _Points(NamedTuple):
    """The vectors that can match. Of equal matches, the lower tie wins, and then the lower id."""

    ids: Tensor
    ties: Tensor
    values: Tensor
    lengths: Tensor


class _Matches(NamedTuple):
    queries: Tensor  # By their places.
    ids: Tensor
    ties: Tensor
    closeness: Tensor  # Higher for a better match.


def of_cells(
    width: int, k: int, metric: str, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow`. The rows come by cell, with its queries before its corpus."""
    for _, cell in itertools.groupby(_runs(batches), lambda run: run.cell):
        search = None
        with np.errstate(all="ignore"):
            for is_corpus, runs in itertools.groupby(cell, lambda run: run.is_corpus):
                rows = (run.rows for run in runs)
                if not is_corpus:
                    search = _Search(_points(list(rows), width, metric), k, metric)
                elif search:
                    for block in _blocks(rows, min(_BLOCK_VALUES // width + 1, _MOST_BLOCK_ROWS)):
                        search.add(_points(block, width, metric))
        yield from search.found() if search else ()


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[_Run]:
    for batch in batches:
        keys = 2 * batch["cell"].to_numpy() + batch["is_corpus"].to_numpy(zero_copy_only=False)
        for key, start, count in zip(*np.unique(keys, True, False, True), strict=True):
            yield _Run(int(key) // 2, bool(key % 2), batch.slice(start, count))


def _blocks(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[list[pa.RecordBatch]]:
    block: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        while len(batch):
            block.append(batch[:room])
            batch, room = batch[room:], room - len(block[-1])
            if not room:
                yield block
                block, room = [], size
    if block:
        yield block


def _points(batches: list[pa.RecordBatch], width: int, metric: str) -> _Points:
    def column(name: str) -> Tensor:
        return np.concatenate([batch[name].to_numpy() for batch in batches])

    flat = [batch["vector"].flatten().to_numpy(zero_copy_only=False) for batch in batches]
    values = np.concatenate(flat, dtype=np.float64).reshape(-1, width)
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    points = _Points(column("id")[: len(values)], column("tie")[: len(values)], values, lengths)
    usable = np.isfinite(lengths) & ((lengths > 0) | (metric != "cosine"))
    points = points if usable.all() else _Points(*(each[usable] for each in points))
    if metric == "cosine":
        np.divide(points.values, points.lengths[:, None], out=points.values)
        points.lengths[:] = 1
    return points


class _Search:
    """For euclidean, the product is `q.c - c.c / 2`, which is `(q.q - distance^2) / 2`."""

    def __init__(self, queries: _Points, k: int, metric: str) -> None:
        self._queries, self._k, self._metric = queries, k, metric
        self._is_distance = metric == "euclidean"
        self._matrix = self._floats(queries, np.full(len(queries.ids), -0.5))
        self._needed = np.full(len(queries.ids), -np.inf)  # The product of each one's k-th match.
        none = np.empty(0, np.int64)
        nothing = _Matches(none, none, none, np.empty(0))
        self._best = dict.fromkeys(range(0, len(queries.ids), _QUERIES_AT_ONCE), nothing)

    def add(self, block: _Points) -> None:
        if not len(block.ids):
            return
        matrix = self._floats(block, block.lengths**2)
        slack = self._rounding_error(block.lengths.max())
        memory = np.empty((_QUERIES_AT_ONCE, len(matrix)), np.float32)
        for start, kept in self._best.items():
            some = slice(start, start + _QUERIES_AT_ONCE)
            products = np.matmul(self._matrix[some], matrix.T, out=memory[: len(slack[some])])
            least = np.fmax(self._needed[some], self._below_kth(products) - slack[some])
            least = (least - slack[some]).astype(np.float32)
            queries, others = np.divmod(np.flatnonzero(~(products < least[:, None])), len(matrix))
            queries += start
            closeness = self._closeness(queries, block.values, others)
            fresh = _Matches(queries, block.ids[others], block.ties[others], closeness)
            self._best[start] = self._merged(kept, fresh)

    def found(self) -> Iterator[pa.RecordBatch]:
        for best in self._best.values():
            score = np.sqrt(np.abs(best.closeness)) if self._is_distance else best.closeness
            score = score.clip(-1, 1) if self._metric == "cosine" else score
            columns = [self._queries.ids[best.queries], *best[1:], score]
            yield pa.record_batch(columns, [field.split()[0] for field in SCHEMA.split(",")])

    def _floats(self, points: _Points, last: Tensor) -> Tensor:
        parts = (points.values, last[:, None]) if self._is_distance else (points.values,)
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _rounding_error(self, longest: float) -> Tensor:
        """The most by which a product of floats is off. It has no bound if a float may overflow."""
        own = self._queries.lengths
        magnitude = (own + longest) ** 2 if self._is_distance else own * longest
        error = (self._matrix.shape[1] + 4) * 2.0**-23 * magnitude + 1e-30 * (1 + own + longest)
        return np.where(np.maximum(own, longest) > 1e18, np.inf, error)

    def _below_kth(self, products: Tensor) -> Tensor:
        """No more than each row's k-th largest: the k-th largest of some groups' maxima."""
        rows, columns = products.shape
        if columns < self._k:
            return np.full(rows, -np.inf)
        groups = min(max(256, 8 * self._k), columns)
        maxima = products[:, : columns // groups * groups].reshape(rows, -1, groups).max(axis=1)
        return np.partition(maxima, -self._k, axis=1)[:, -self._k]

    def _closeness(self, queries: Tensor, values: Tensor, others: Tensor) -> Tensor:
        found, step = np.empty(len(queries)), _SCORED_VALUES // values.shape[1] + 1
        for start in range(0, len(found), step):
            some = slice(start, start + step)
            own, other = self._queries.values[queries[some]], values[others[some]]
            if self._is_distance:
                own -= other
                other = -own
            found[some] = np.multiply(own, other, out=own).sum(axis=1)
        return found

    def _merged(self, kept: _Matches, fresh: _Matches) -> _Matches:
        both = _Matches(*map(np.concatenate, zip(kept, fresh, strict=True)))
        order = np.lexsort((both.ids, both.ties, -both.closeness, both.queries))
        queries = both.queries[order]
        ranks = np.arange(len(order)) - np.searchsorted(queries, queries)
        last = order[ranks == self._k - 1]
        full, product = both.queries[last], both.closeness[last]
        if self._is_distance:
            product = (self._queries.lengths[full] ** 2 + product) / 2
        self._needed[full] = product
        return _Matches(*(each[order[ranks < self._k]] for each in both))
