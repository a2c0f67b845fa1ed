"""Finds graphs in which a row's answer depends on the other rows of its run."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from sparkdeep.errors import ModelError
from sparkdeep.models.constants import constant
from sparkdeep.runtime.signature import Feeds, Tensor

Run = Callable[[Feeds], list[Tensor]]


def agree(first: Tensor, second: Tensor, tolerance: float) -> bool:
    """Whether two tensors are the same, but for rounding at the scale of the first."""
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, 0, tolerance * float(scale), equal_nan=True)


def take_rows(feeds: Feeds, rows: Sequence[int] | Tensor) -> Feeds:
    return {name: values[rows] for name, values in feeds.items()}


class RowMixingCheck:
    """Watches the runs of one graph, for one choice of its outputs.

    Until the graph is trusted, every row of a run is compared with that row run alone. It is
    trusted after a run whose rows differ, if a row also keeps its answer beside extreme neighbours.
    After that only a few runs are checked. A graph that fails once `mixes_rows` for good.
    """

    def __init__(self, fixed_batch: int | None, mixes_rows: bool) -> None:
        self.mixes_rows = mixes_rows
        self._fixed_batch = fixed_batch
        self.is_trusted = False
        self._runs = itertools.count(1)

    def accepts(self, feeds: Feeds, outputs: list[Tensor], run: Run, in_usual_shape: Run) -> bool:
        """Whether the `outputs` of a run on `feeds` may be used. The functions run the graph again.
        The second may fill a run up with copies of its row, as a GPU is slow to change shapes."""
        again = in_usual_shape if self.is_trusted else run
        if len(outputs[0]) > 1 and not self._passes(feeds, outputs, again):
            self.mixes_rows = True
        return len(outputs[0]) == 1 or not self.mixes_rows

    def _passes(self, feeds: Feeds, outputs: list[Tensor], run: Run) -> bool:
        count = len(outputs[0])
        if self.is_trusted:
            is_due = next(self._runs) % constant("row_mixing.check_every") == 0
            ends = [0, count - 1]
            return not is_due or _same(
                outputs, ends, [run(take_rows(feeds, [row])) for row in ends]
            )
        is_new = np.arange(count) == 0  # Whether a row differs from the one before it.
        for values in feeds.values():
            is_new[1:] |= (values[1:] != values[:-1]).reshape(count - 1, -1).any(axis=1)
        alone = [run(take_rows(feeds, [int(row)])) for row in np.flatnonzero(is_new)]
        if not _same(outputs, range(count), [alone[i] for i in is_new.cumsum() - 1]):
            return False
        if len(alone) == 1:  # Rows that are all the same are no evidence.
            return True
        self.is_trusted = self._ignores_extreme_neighbours(feeds, outputs, run)
        return self.is_trusted

    def _ignores_extreme_neighbours(self, feeds: Feeds, outputs: list[Tensor], run: Run) -> bool:
        extreme = constant("row_mixing.extreme_value")
        trial = take_rows(feeds, [0, 0, 0])
        for values in trial.values():
            if values.dtype.kind == "f":
                values[0], values[1] = extreme, -extreme / 3
            elif values.dtype == np.uint8 and values.ndim == 4:  # Black, and white.
                values[0], values[1] = 0, 255
            elif values.dtype != object:  # Other whole numbers may be indices that do not exist.
                values[0], values[1] = 0, 1
        try:
            found = run(take_rows(trial, [0, 1, 2][-(self._fixed_batch or 3) :]))
        except ModelError:  # The graph need not take made-up values.
            return True
        return _same(outputs, [0], [[output[-1:] for output in found]])


def _same(outputs: list[Tensor], rows: Sequence[int], found: list[list[Tensor]]) -> bool:
    """Whether those `rows` of a run's `outputs` have the answers `found`, one list for each row."""
    for together, answers in zip(outputs, zip(*found, strict=True), strict=True):
        if any(answer.shape[1:] != together.shape[1:] for answer in answers):
            return False
        replaced = together.copy()
        replaced[rows] = np.concatenate(answers)
        if not agree(together, replaced, 1e-2 if together.dtype == np.float16 else 1e-4):
            return False
    return True
