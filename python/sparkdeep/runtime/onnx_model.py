"""A loaded graph, as a function of rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from sparkdeep.errors import ModelError
from sparkdeep.models.graph_edits import GraphEdit
from sparkdeep.models.graph_file import mentions
from sparkdeep.runtime import gpu_turns
from sparkdeep.runtime.engine import open_session
from sparkdeep.runtime.row_mixing import RowMixingCheck, take_rows
from sparkdeep.runtime.run_sizes import RunSizes
from sparkdeep.runtime.signature import Feeds, Tensor, session_signature, show

_CONVOLUTION = "\x22\x04Conv"  # With the tag and length of a node's operator.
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


class OnnxModel:
    """A row's answer must not depend on its batch. So a graph gets its rows one at a time if it
    quantizes as it runs, or is found to mix rows in another way."""

    def __init__(
        self, name: str, graph: Path, gpu: int | None, threads: int, edit: GraphEdit | None = None
    ) -> None:
        self._name, self._gpu = name, gpu
        self._session, keys = open_session(name, graph, gpu, threads, edit=edit)
        self._quantizes = mentions(graph, "DynamicQuant")
        self._sizes = RunSizes(name, gpu is not None and mentions(graph, _CONVOLUTION))
        self.signature = session_signature(self._session, keys)
        self._fixed_batch = self.signature.fixed_batch
        self._ranks = {spec.name: len(spec.shape) for spec in self.signature.outputs}
        self._checks: dict[tuple[str, ...], RowMixingCheck] = {}

    def run(
        self, count: int, feed: Callable[[slice], Feeds], wanted: Sequence[str], limit: int
    ) -> Iterator[list[Tensor]]:
        """The `wanted` outputs of `count` rows, a run of at most `limit` rows at a time."""
        key = tuple(wanted)
        if key not in self._checks:
            self._checks[key] = RowMixingCheck(self._fixed_batch, self._quantizes)
        check, step = self._checks[key], self._fixed_batch or max(limit, 1)
        for start in range(0, count, step):
            feeds = feed(slice(start, start + step))
            if (recorded := _recorded.get()) is not None:
                recorded.append(_filled(feeds, self._fixed_batch or _row_count(feeds)))
            yield from self._run_in_memory(feeds, wanted, step, check)

    def _run_in_memory(
        self, feeds: Feeds, wanted: Sequence[str], limit: int, check: RowMixingCheck
    ) -> list[list[Tensor]]:
        """In smaller runs, if one has run out of memory."""
        rows, row_bytes = _row_count(feeds), _row_bytes(feeds)
        if (most := self._sizes.most(row_bytes, limit)) < rows:
            parts = ({k: v[i : i + most] for k, v in feeds.items()} for i in range(0, rows, most))
            return [
                run for part in parts for run in self._run_in_memory(part, wanted, limit, check)
            ]

        def plain(some: Feeds) -> list[Tensor]:
            return self._run_once(some, _row_count(some), wanted)

        def filled(some: Feeds) -> list[Tensor]:
            size = self._sizes.filled(_row_count(some), row_bytes, limit)
            return self._run_once(some, size, wanted)

        try:
            # Copies of a row are safe beside it only once the graph is known not to mix rows.
            may_fill = rows > 1 or check.is_trusted
            together = None if check.mixes_rows else (filled if may_fill else plain)(feeds)
            if together and check.accepts(feeds, together, plain, filled):
                return [together]
            return [plain(take_rows(feeds, [row])) for row in range(rows)]
        except ModelError as error:
            tried = max(self._sizes.filled(rows, row_bytes, limit), rows)
            if self._fixed_batch or not self._sizes.shrinks_after(error, tried, row_bytes):
                raise
        return self._run_in_memory(feeds, wanted, limit, check)

    def _run_once(self, feeds: Feeds, size: int, wanted: Sequence[str]) -> list[Tensor]:
        rows, batch = _row_count(feeds), self._fixed_batch or size
        feeds = _filled(feeds, batch)
        try:
            with gpu_turns.turn(self._gpu):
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


def _filled(feeds: Feeds, size: int) -> Feeds:
    """A batch is filled up with copies of its last row."""
    rows = _row_count(feeds)
    return feeds if rows == size else take_rows(feeds, np.minimum(np.arange(size), rows - 1))


def _row_bytes(feeds: Feeds) -> int:
    return max(sum(values[:1].nbytes for values in feeds.values()), 1)


def _row_count(feeds: Feeds) -> int:
    return len(next(iter(feeds.values())))
