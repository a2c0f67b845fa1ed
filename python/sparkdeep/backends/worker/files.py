"""Turns columns of paths into the files' content."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from sparkdeep.backends.shipping.functions import ReadFunction
from sparkdeep.backends.worker.read_ahead import read_ahead
from sparkdeep.errors import InputError
from sparkdeep.reading.content import Missing, Room, TooLarge
from sparkdeep.runtime import unread_file
from sparkdeep.runtime.row_log import log_unreadable

Columns = Sequence[pa.Array]


def contents(function: ReadFunction, inputs: Iterable[Columns]) -> Iterator[Any]:
    """The result for each row of a column of paths, or of `struct<bytes, path>`."""
    cells = (cell.as_py() for (column,) in inputs for cell in column)
    return read_ahead(cells, partial(_result, function), function.reader.max_bytes)


def _result(function: ReadFunction, cell: str | dict[str, Any] | None, room: Room) -> Any:
    if cell is None:
        return None
    content, path = (None, cell) if isinstance(cell, str) else (cell["bytes"], cell["path"] or "")
    try:
        if content is None:
            content = function.reader.read(path, room)
        else:
            room(len(content))
    except OSError as failure:
        if function.failures != "give reasons":
            raise
        return {"content": None, "error": str(failure)}
    if function.failures == "give reasons":
        return {"content": content} if isinstance(content, bytes) else {"error": content.reason}
    if isinstance(content, TooLarge):
        log_unreadable(function.name, content.reason)
        return unread_file.notice(content.reason)
    if isinstance(content, Missing) and function.failures == "missing fails":
        raise FileNotFoundError(
            f"{content.reason}. It was listed, but this executor cannot find it. Keep files where "
            "every executor can read them. If they get deleted meanwhile, set the option "
            "ignoreMissingFiles."
        )
    return None if isinstance(content, Missing) else content


def with_bytes_of_images(
    inputs: Iterable[Columns], read: Callable[[Iterable[Columns]], Iterator[pa.Array]] | None
) -> Iterator[Columns]:
    """`inputs`, with the files' bytes in place of a `struct<bytes, path>` in the first column."""
    for needs_read, batches in itertools.groupby(inputs, _needs_read):
        if not needs_read:
            for images, *others in batches:
                yield [_field(images, "bytes") if _is_stored(images) else images, *others]
        elif read is None:
            raise InputError(
                "In a list or an RDD, an image needs its bytes. Use read_file on its path."
            )
        else:
            yield from _beside_others(batches, read)


def _beside_others(
    batches: Iterable[Columns], read: Callable[[Iterable[Columns]], Iterator[pa.Array]]
) -> Iterator[Columns]:
    """Files are read ahead across batches, and come in arrays of other lengths."""
    waiting: list[pa.Array] = []

    def paths() -> Iterator[Columns]:
        for images, *others in batches:
            pairs = zip(waiting, others, strict=True) if waiting else ((each,) for each in others)
            waiting[:] = [pa.concat_arrays(pair) for pair in pairs]
            yield [images]

    for files in read(paths()):
        own, waiting[:] = [c[: len(files)] for c in waiting], [c[len(files) :] for c in waiting]
        yield [files, *own]


def _is_stored(column: pa.Array) -> bool:
    return pa.types.is_struct(column.type) and {f.name for f in column.type} == {"bytes", "path"}


def _field(struct: pa.Array, name: str) -> pa.Array:
    return struct.flatten()[struct.type.get_field_index(name)].cast(pa.binary())


def _needs_read(columns: Columns) -> bool:
    column = columns[0]
    return _is_stored(column) and _field(column, "bytes").null_count > column.null_count
