"""The pure-Python backend: image functions as Arrow UDFs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.sql import Column, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdeep.backends.functions import ImageFunction
from sparkdeep.backends.session import SPARK_VERSION, active_session, prepare_workers

# `worker` is imported where it runs, so that the JVM backend never loads Pillow.


class PythonBackend:
    name = "python"

    def call(self, function: ImageFunction, image: Column) -> Column:
        prepare_workers(active_session())
        return _named(function.name, image, _udf(function)(_checked(image, *_IMAGE)))

    def register(self, function: ImageFunction, name: str, spark: SparkSession) -> None:
        prepare_workers(spark)
        spark.udf.register(name, _udf(function))

    def predict(self, function: ImageFunction, items: Iterable[Any]) -> Iterator[Any]:
        from sparkdeep.backends import worker

        return map(_as_collected, worker.run(function, items))

    def map_partition(
        self, function: ImageFunction, rows: Iterable[tuple[Any, Any]]
    ) -> Iterator[tuple[Any, Any]]:
        keys: deque[Any] = deque()

        def values() -> Iterator[Any]:
            for key, value in rows:
                keys.append(key)
                yield value

        return ((keys.popleft(), result) for result in self.predict(function, values()))

    def read_file(self, path: Column) -> Column:
        from sparkdeep.backends.files import read_file

        prepare_workers(active_session())
        # Not over Arrow, where a batch of 10,000 short paths would come back as 10,000 photos.
        udf = F.udf(read_file, T.BinaryType(), useArrow=False)
        return _named("read_file", path, udf(_checked(path, *_PATH)))


_IMAGE = (
    lambda name: name.isin("binary", "void") | name.like("struct<%nChannels:int%data:binary%>"),
    "An image is a binary column or Spark's image struct (read_file turns paths into bytes)",
)
_PATH = (lambda name: name.isin("string", "void"), "A path is a string column")


def _checked(column: Column, accepts: Callable[[Column], Column], expected: str) -> Column:
    """`column`, or an error from Spark's analyzer. A Python UDF cannot state its argument's type,
    so this looks the column up in a struct whose field is named by that type."""
    actual = F.typeof(column)
    name = F.when(accepts(actual), "input").otherwise(
        F.concat(F.lit(f"{expected}, but this is "), actual)
    )
    return F.named_struct(name, column)["input"]


def _named(function: str, argument: Column, result: Column) -> Column:
    """Spark's own name for the result would spell out the whole type check."""
    name = repr(argument).removeprefix("Column<'").removesuffix("'>")
    return result.alias(f"{function}({name})")


def _as_collected(value: Any) -> Any:
    if isinstance(value, dict):
        return Row(**{name: _as_collected(field) for name, field in value.items()})
    if isinstance(value, list):
        return [_as_collected(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _udf(function: ImageFunction) -> Any:
    import pyarrow as pa

    udfs: Any = F  # Its type stubs leave out the vectorised UDFs.

    def results(values: Iterable[Any]) -> Iterator[Any]:
        from sparkdeep.backends import worker

        return worker.run(function, values)

    if SPARK_VERSION >= (4, 1):
        from pyspark.sql.pandas.types import to_arrow_type

        arrow_type = to_arrow_type(function.data_type)

        def over_arrow(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
            for batch in batches:
                rows = results(value.as_py() for value in batch)
                for chunk in _chunks(rows):
                    yield pa.array(chunk, arrow_type)

        over_arrow.__name__ = function.name
        return udfs.arrow_udf(over_arrow, function.data_type)

    if isinstance(function.data_type, T.StructType):  # A pandas UDF cannot give a null struct.

        def by_row(value: Any) -> Any:
            return _as_collected(next(results([value])))

        by_row.__name__ = function.name
        return F.udf(by_row, function.data_type, useArrow=True)

    import pandas as pd

    def over_pandas(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for batch in batches:
            values = batch
            if isinstance(batch, pd.DataFrame):  # Here a null struct is a row of missing fields.
                records = batch.astype(object).where(batch.notna(), None).to_dict("records")
                values = [r if any(v is not None for v in r.values()) else None for r in records]
            yield pd.Series(list(results(values)), dtype=object)

    over_pandas.__name__ = function.name
    return udfs.pandas_udf(over_pandas, function.data_type)


def _chunks(
    rows: Iterator[Any], max_rows: int = 32, max_bytes: int = 16 << 20
) -> Iterator[list[Any]]:
    """Results in short lists, so that a limit ends the work early and pixels fit the heap."""
    chunk: list[Any] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += len(row.get("data", b"")) if isinstance(row, dict) else 0
        if len(chunk) >= max_rows or size >= max_bytes:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
