"""Keeps a GPU fed: the task's cores prepare rows, and the GPU gets them in full batches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import pyarrow as pa
from pyspark import TaskContext

from sparkdeep.backends.shipping.functions import ModelRowFunction
from sparkdeep.models.constants import constant
from sparkdeep.runtime import engine
from sparkdeep.runtime.loaded_model import LoadedModel

_Result = TypeVar("_Result")
Columns = Sequence[pa.Array]


def cores() -> int:
    task = TaskContext.get()
    return int(task.cpus()) if task else engine.cores()


def prepared(
    function: ModelRowFunction, model: Callable[[], LoadedModel], inputs: Iterable[Columns]
) -> Iterable[Columns]:
    """Spark cuts its batches by bytes. Cropped photos can be joined and cut anew."""
    prepare = function.inference.encoder.preparation
    if prepare is None:
        return inputs
    step = constant("image.cpu_batch")
    jobs = (
        partial(prepare, column[start : start + step], model())
        for (column,) in inputs
        for start in range(0, len(column), step)
    )
    return _in_batches(
        in_threads(jobs, cores()), function.batch_size or constant("image.gpu_batch")
    )


def _in_batches(pieces: Iterable[pa.Array], size: int) -> Iterator[Columns]:
    waiting: list[pa.Array] = []
    for piece in pieces:
        waiting.append(piece)
        while sum(map(len, waiting)) >= size:
            whole = pa.concat_arrays(waiting)
            waiting = [whole[size:]]
            yield [whole[:size]]
    if sum(map(len, waiting)):
        yield [pa.concat_arrays(waiting)]


def in_threads(jobs: Iterable[Callable[[], _Result]], threads: int) -> Iterator[_Result]:
    """The jobs' results, in order. One more job waits than there are threads."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[_Result]] = deque()
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
