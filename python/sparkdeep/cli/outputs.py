"""Where `classify`, `detect` and `embed` put their results, so that a later run can add to them.

An output has a manifest, which says what made it. Its rows are the only record of what is done.
"""

import hashlib
import json
import mmap
import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from pyspark.sql import DataFrame, Observation, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T
from tqdm import tqdm

from sparkdeep.backends.driver.hadoop import HadoopPath
from sparkdeep.backends.session import is_local, prepare_workers
from sparkdeep.cli.progress import following_tasks
from sparkdeep.errors import InputError
from sparkdeep.models import disk

_MANIFEST = "_sparkdeep.json"
_FORMAT = 1


class Counts(NamedTuple):
    rows: int
    failed: int


def local_manifest(output: str) -> Path:
    path = Path(output)
    return path / _MANIFEST if path.suffix == ".parquet" else path.with_name(f".{path.name}.json")


@contextmanager
def only_run_on(output: str) -> Iterator[None]:
    """A second run would add the same rows again, and delete this one's unfinished files. The lock
    is this machine's, so that it goes with a killed process."""
    place = output if "://" in output else os.path.realpath(output)
    key = hashlib.sha256(os.fsencode(f"{Path.home()} {place}")).hexdigest()
    try:
        lock = filelock.FileLock(Path(tempfile.gettempdir(), f"sparkdeep-{key}.lock")).acquire(0)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {output}. Wait until it ends.") from None
    with lock:
        yield


class Output(ABC):
    def __init__(self, spark: SparkSession, name: str) -> None:
        self._spark, self._name = spark, name

    @staticmethod
    def named(spark: SparkSession, name: str) -> "Output":
        return (_ParquetFolder if name.endswith(".parquet") else _LinesFile)(spark, name)

    def claim(self, model_name: str, origin: dict[str, Any]) -> bool:
        """Starts the output, or checks that `origin` made it too. Gives whether it was there."""
        manifest = {"format": _FORMAT, "model name": model_name, **origin}
        if not self._exists():
            self._write_manifest(json.dumps(manifest, indent=2).encode())
            return False
        try:
            earlier = json.loads(self._read_manifest())
        except (FileNotFoundError, ValueError):
            raise InputError(f"{self._name} already exists, and is not sparkdeep's.") from None
        if earlier.get("format") != _FORMAT:
            raise InputError(f"{self._name} was written by a newer sparkdeep.")
        for key in (key for key in origin if earlier.get(key) != origin[key]):
            was = earlier.get("model name" if key == "model" else key)
            was = f"{was}, whose files were others" if was == model_name else was
            raise InputError(
                f"{self._name} holds results for another {key} ({was or 'none'}). "
                "Choose a new --output."
            )
        self._drop_unfinished()
        return True

    @abstractmethod
    def read(self, schema: T.StructType) -> DataFrame: ...

    @abstractmethod
    def append(self, results: DataFrame, steps: int, unit: str) -> Counts:
        """Keeps each task's rows as soon as it ends, and shows a bar of that many steps."""

    @abstractmethod
    def _exists(self) -> bool: ...

    @abstractmethod
    def _read_manifest(self) -> bytes: ...

    @abstractmethod
    def _write_manifest(self, data: bytes) -> None: ...

    @abstractmethod
    def _drop_unfinished(self) -> None: ...


def rows_not_in(table: DataFrame, done: DataFrame) -> DataFrame:
    """A row that `table` has three times and `done` once is given twice.

    Rows are compared as JSON, which any type has, and which a `.jsonl` file gives back unchanged.
    """
    key, count, turn = "sparkdeep_key", "sparkdeep_count", "sparkdeep_turn"
    digest = F.sha2(F.to_json(F.struct("*")), 256)
    counts = done.select(digest.alias(key)).groupBy(key).agg(F.count("*").alias(count))
    numbered = table.withColumn(key, digest)
    numbered = numbered.withColumn(turn, F.row_number().over(Window.partitionBy(key).orderBy(key)))
    joined = numbered.join(counts, key, "left")
    return joined.where(F.col(turn) > F.coalesce(count, F.lit(0))).drop(key, count, turn)


def _literally(path: str) -> str:
    """Spark's readers take every path for a glob."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", path)


class _ParquetFolder(Output):
    def read(self, schema: T.StructType) -> DataFrame:
        return self._spark.read.schema(schema).parquet(_literally(self._name))

    def append(self, results: DataFrame, steps: int, unit: str) -> Counts:
        counts = Observation()
        counted = results.observe(counts, F.count("*").alias("rows"), F.count("error").alias("bad"))
        # This version moves a task's file into place when the task ends, and not when the job does.
        writer = counted.write.option("mapreduce.fileoutputcommitter.algorithm.version", 2)
        (HadoopPath(self._name) / "_SUCCESS").delete()
        with following_tasks(self._spark, steps, unit):
            writer.parquet(self._name, mode="append")
        return Counts(counts.get["rows"], counts.get["bad"])

    def _exists(self) -> bool:
        return HadoopPath(self._name).exists()

    def _read_manifest(self) -> bytes:
        manifest = HadoopPath(self._name) / _MANIFEST
        return manifest.read() if manifest.exists() else b""

    def _write_manifest(self, data: bytes) -> None:
        (HadoopPath(self._name) / _MANIFEST).write(data)

    def _drop_unfinished(self) -> None:
        (HadoopPath(self._name) / "_temporary").delete()


class _LinesFile(Output):
    """The driver's own file, which executors may not see. So its rows travel through the driver."""

    def read(self, schema: T.StructType) -> DataFrame:
        reader = self._spark.read.schema(schema).option("mode", "FAILFAST")
        if is_local(self._spark.sparkContext):
            return reader.json(_literally(f"file:{os.path.abspath(self._name)}"))
        with open(self._name, encoding="utf-8") as file:
            return reader.json(self._spark.sparkContext.parallelize(file))

    def append(self, results: DataFrame, steps: int, unit: str) -> Counts:
        prepare_workers()
        context, rows, failed = self._spark.sparkContext, 0, 0
        line = F.to_json(F.struct("*"), {"ignoreNullFields": "false"})
        lines = results.select(line, F.col("error").isNotNull()).rdd
        # A job for each partition, enough at once to fill the cores.
        jobs = ThreadPoolExecutor(context.defaultParallelism + 1)
        parts = jobs.map(
            lambda i: context.runJob(lines, iter, [i]), range(lines.getNumPartitions())
        )
        try:
            with open(self._name, "a", encoding="utf-8", newline="\n") as file:
                for part in tqdm(parts, total=lines.getNumPartitions(), leave=False, disable=None):
                    file.writelines(f"{text}\n" for text, _ in part)
                    file.flush()
                    rows, failed = rows + len(part), failed + sum(bad for _, bad in part)
        finally:
            jobs.shutdown(wait=False, cancel_futures=True)
        return Counts(rows, failed)

    def _exists(self) -> bool:
        return os.path.exists(self._name)

    def _read_manifest(self) -> bytes:
        return local_manifest(self._name).read_bytes()

    def _write_manifest(self, data: bytes) -> None:
        disk.replace(local_manifest(self._name), lambda partial: partial.write_bytes(data))
        Path(self._name).touch()

    def _drop_unfinished(self) -> None:
        if os.path.getsize(self._name):
            with open(self._name, "r+b") as file:
                with mmap.mmap(file.fileno(), 0) as content:
                    end = content.rfind(b"\n") + 1
                file.truncate(end)
