"""Spares a model the rows whose results one of the executor's Python workers has already."""

import hashlib
import importlib
import os
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Protocol

import pyarrow as pa
from pyspark import SparkFiles


class Store(Protocol):
    def get_all(self, keys: list[bytes]) -> list[bytes | None]: ...
    def offer_all(self, entries: list[tuple[bytes, bytes]]) -> None: ...


@cache
def is_possible() -> bool:
    """The stores are SQLite files. conda's SQLite fails to load after some of pip's libraries."""
    try:
        importlib.import_module("sqlite3")
    except ImportError:
        return False
    return True


def feature_cache(capacity: int) -> Store:
    return _feature_cache(SparkFiles.getRootDirectory(), capacity)


def recent_results() -> Store:
    return _recent_results(SparkFiles.getRootDirectory())


@lru_cache(maxsize=1)
def _feature_cache(spark_folder: str, capacity: int) -> Store:
    from sparkdeep.backends.worker.feature_cache import FeatureCache

    return FeatureCache(os.path.join(spark_folder, "sparkdeep-features.db"), capacity)


@lru_cache(maxsize=1)
def _recent_results(spark_folder: str) -> Store:
    from sparkdeep.backends.worker.recent_results import RecentResults

    return RecentResults(os.path.join(spark_folder, "sparkdeep-recent.db"))


def seconds_for(rows: int, input_bytes: int, result_bytes: int) -> float:
    """About how long it takes to hash the inputs of new rows, and to store their results."""
    return 25e-6 * rows + 1e-9 * input_bytes + 5e-9 * result_bytes


def through(
    store: Store,
    scope: str,
    result_type: pa.DataType,
    compute: Callable[[Sequence[pa.Array]], pa.Array],
    columns: Sequence[pa.Array],
) -> pa.Array:
    """The results of `compute`, which gets only the rows that `store` lacks under `scope`."""
    prefix = hashlib.sha256(f"{scope} {[column.type for column in columns]}".encode()).digest()
    keys = [_key(prefix, columns, row) for row in range(len(columns[0]))]
    known = store.get_all(keys)
    missed = [row for row, found in enumerate(known) if found is None]
    if missed:
        are_all_new = len(missed) == len(keys)
        fresh = compute(columns if are_all_new else [column.take(missed) for column in columns])
        for place, row in enumerate(missed):
            known[row] = _serialized(fresh[place : place + 1]).to_pybytes()
        store.offer_all([(keys[row], known[row] or b"") for row in missed])
        if are_all_new:
            return fresh
    schema = pa.schema({"value": result_type})
    return pa.concat_arrays([pa.ipc.read_record_batch(each, schema)[0] for each in known])


def _serialized(values: pa.Array) -> pa.Buffer:
    return pa.record_batch([values], ["value"]).serialize()


def _key(prefix: bytes, columns: Sequence[pa.Array], row: int) -> bytes:
    digest = hashlib.sha256(prefix)
    for column in columns:
        if isinstance(cell := column[row], pa.BinaryScalar):
            data = cell.as_buffer()
        else:  # A copy, since a slice may be serialized with some of its neighbours' bytes.
            data = _serialized(pa.concat_arrays([column[row : row + 1]]))
        digest.update(data.size.to_bytes(8, "big"))
        digest.update(data)
    return digest.digest()
