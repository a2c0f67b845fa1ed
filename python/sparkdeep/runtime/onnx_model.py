"""A loaded graph, as a function of rows."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkdeep.errors import ModelError
from sparkdeep.models.graph_file import quantizes_as_it_runs
from sparkdeep.runtime.engine import open_session
from sparkdeep.runtime.signature import session_signature, show

Tensor = NDArray[Any]
Feeds = dict[str, Tensor]

MAX_RUN_BYTES = 64 << 20
_FULL_DOUBT = 8
_CHECK_EVERY = 256
_TOLERANCE = 1e-4

_recorded: ContextVar[list[Feeds] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Feeds]]:
    """Collects what this thread feeds to any graph."""
    feeds: list[Feeds] = []
    token = _recorded.set(feeds)
    try:
        yield feeds
    finally:
        _recorded.reset(token)


def agree(first: Tensor, second: Tensor, tolerance: float = _TOLERANCE) -> bool:
    """Whether two tensors are the same, but for rounding at the scale of the first."""
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, 0, tolerance * float(scale), equal_nan=True)


class OnnxModel:
    """A row's answer must not depend on its batch. Graphs that quantize as they run go a row at a
    time, and so do batches in which a row, tried alone, turns out to give another answer."""

    def __init__(self, name: str, graph: Path, gpu: int | None, threads: int) -> None:
        self._name = name
        self._session = open_session(name, graph, gpu, threads)
        self._mixes_rows = quantizes_as_it_runs(graph)
        self.signature = session_signature(self._session)
        self._fixed = self.signature.fixed_batch
        self._ranks = {spec.name: len(spec.shape) for spec in self.signature.outputs}
        self._runs, self._doubt = itertools.count(1), _FULL_DOUBT

    def run(
        self, count: int, feed: Callable[[slice], Feeds], wanted: Sequence[str], limit: int
    ) -> Iterator[list[Tensor]]:
        """The `wanted` outputs of `count` rows, a run of at most `limit` rows at a time."""
        step = 1 if self._mixes_rows else self._fixed or max(limit, 1)
        for start in range(0, count, step):
            rows = min(step, count - start)
            feeds = feed(slice(start, start + rows))
            if (recorded := _recorded.get()) is not None:
                recorded.append(self._filled(feeds, rows))
            together = self._once(feeds, rows, wanted)
            due = rows > 1 and (next(self._runs) % _CHECK_EVERY == 0 or self._doubt > 0)
            if not due or self._independent(feeds, rows, wanted, together):
                yield together
            else:
                yield from (self._alone(feeds, row, wanted) for row in range(rows))

    def _independent(
        self, feeds: Feeds, rows: int, wanted: Sequence[str], together: list[Tensor]
    ) -> bool:
        first, last = ([output[row : row + 1] for output in together] for row in (0, rows - 1))
        for row, found in ((0, first), (rows - 1, last)):
            if not all(map(agree, found, self._alone(feeds, row, wanted))):
                self._doubt = _FULL_DOUBT
                return False
        # Rows that are alike prove little.
        self._doubt = self._doubt - 1 if all(map(agree, first, last)) else 0
        return True

    def _alone(self, feeds: Feeds, row: int, wanted: Sequence[str]) -> list[Tensor]:
        return self._once({k: v[row : row + 1] for k, v in feeds.items()}, 1, wanted)

    def _filled(self, feeds: Feeds, rows: int) -> Feeds:
        """A fixed batch is filled up with copies of its last row."""
        if self._fixed is None or self._fixed == rows:
            return feeds
        order = np.minimum(np.arange(self._fixed), rows - 1)
        return {name: values[order] for name, values in feeds.items()}

    def _once(self, feeds: Feeds, rows: int, wanted: Sequence[str]) -> list[Tensor]:
        feeds, batch = self._filled(feeds, rows), self._fixed or rows
        try:
            results = self._session.run(wanted, feeds)
        except Exception as error:  # Its exceptions share no base class.
            inputs = ", ".join(f"{name} {show(values.shape)}" for name, values in feeds.items())
            raise ModelError(f"{self._name} failed on {inputs}: {error}") from error
        outputs = []
        for name, found in zip(wanted, results, strict=True):
            rank = self._ranks[name]
            # A graph that squeezes its output drops the dimension of a batch of one.
            result = found[None] if batch == 1 and found.ndim in (0, rank - 1) else found
            if result.shape[:1] != (batch,) or rank not in (0, result.ndim):
                raise ModelError(
                    f"The output '{name}' of {self._name} has shape {show(found.shape)} for a "
                    f"batch of {batch}. Its first dimension must be the batch."
                )
            outputs.append(result[:rows])
        return outputs
