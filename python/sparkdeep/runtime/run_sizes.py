"""How many rows go into each run of one graph."""

import logging
import re

from sparkdeep.models.constants import words


class RunSizes:
    """With `keeps_shape`, short runs are filled up, because a GPU plans each convolution anew
    whenever the shape of its input changes."""

    def __init__(self, model: str, keeps_shape: bool) -> None:
        self._model, self._keeps_shape = model, keeps_shape
        self._max_bytes: int | None = None
        self._largest_runs: dict[int, int] = {}  # By the bytes of a row.

    def most(self, row_bytes: int, limit: int) -> int:
        return max(min(limit, (self._max_bytes or limit * row_bytes) // row_bytes), 1)

    def filled(self, rows: int, row_bytes: int, limit: int | None) -> int:
        """The size of the run for `rows` rows."""
        if not self._keeps_shape:
            return rows
        largest = self._largest_runs[row_bytes] = max(self._largest_runs.get(row_bytes, 0), rows)
        return max(self.most(row_bytes, min(largest, limit or largest)), rows)

    def shrinks_after(self, error: Exception, rows: int, row_bytes: int) -> bool:
        """If a run of `rows` failed for lack of memory, and can be smaller, halves later runs."""
        if not re.search("|".join(words("run.out_of_memory")), str(error)):
            return False
        if rows == 1:  # The size was not the cause, and later jobs should not pay for it.
            self._max_bytes = None
            return False
        if self.most(row_bytes, rows) > rows // 2:
            self._max_bytes = rows // 2 * row_bytes
            logging.getLogger("sparkdeep").warning(
                "%s ran out of memory on %d rows, and goes on with %d.",
                self._model,
                rows,
                rows // 2,
            )
        return True
