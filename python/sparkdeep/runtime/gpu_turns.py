"""Lets only a few runs use a GPU at once, of all this user's Python workers on the machine."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from sparkdeep.models.constants import constant

_POLL_SECONDS = 0.001


@contextmanager
def turn(gpu: int | None) -> Iterator[None]:
    """A turn is a lock on a file, which the system frees if its worker is killed."""
    if gpu is None:
        yield
        return
    user = os.getuid() if hasattr(os, "getuid") else ""
    # Where each executor is shown only its own GPU, all of them call it 0.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    device = (visible[gpu] if gpu < len(visible) else "").replace("/", "-") or gpu
    prefix = os.path.join(tempfile.gettempdir(), f"sparkdeep-{user}-gpu-{device}")
    locks = [FileLock(f"{prefix}-{place}.lock") for place in range(constant("gpu.runs_at_once"))]
    for attempt, lock in enumerate(itertools.cycle(locks)):
        with suppress(Timeout):
            lock.acquire(_POLL_SECONDS * (attempt >= len(locks)), _POLL_SECONDS)
            break
    try:
        yield
    finally:
        lock.release()
