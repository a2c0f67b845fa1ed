"""Logs the first unreadable or truncated rows of this process, and then a few of the rest."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sparkdeep.models.constants import constant

_unreadable, _truncated = itertools.count(1), itertools.count(1)
_log = logging.getLogger("sparkdeep")
_is_on_purpose = ContextVar("is_on_purpose", default=False)


def log_unreadable(function: str, reason: str) -> None:
    count = next(_unreadable)
    if count <= constant("unreadable.log_first") or count % constant("unreadable.log_every") == 0:
        _log.warning("%s could not read a row (%d so far): %s.", function, count, reason)


@contextmanager
def truncating_on_purpose() -> Iterator[None]:
    """For texts that are not the user's."""
    token = _is_on_purpose.set(True)
    try:
        yield
    finally:
        _is_on_purpose.reset(token)


def log_truncated(function: str) -> None:
    if _is_on_purpose.get():
        return
    count = next(_truncated)
    if count == 1 or count % constant("truncated.log_every") == 0:
        message = "%s truncated a text (%d so far). chunk_text splits long texts."
        _log.warning(message, function, count)
