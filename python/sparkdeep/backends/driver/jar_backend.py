"""The JVM backend, whichever way its jars are reached: through py4j, or on a Connect server."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import types as T

from sparkdeep.backends.session import is_plain_local
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.backends.shipping.functions import ModelRowFunction, ReadFunction, RowFunction
from sparkdeep.backends.shipping.python_values import to_columns
from sparkdeep.errors import BackendError, InputError, ModelError, NoImagesError
from sparkdeep.reading.file_reader import FileReader
from sparkdeep.reading.stores import Stores

Where = Literal["driver", "executor"]

PYTHON_ERRORS = {
    "sparkdeep.BackendException": BackendError,
    "sparkdeep.InputException": InputError,
    "sparkdeep.ModelException": ModelError,
    "sparkdeep.NoImagesException": NoImagesError,
}


def checked_once(spark: Any, key: object, check: Callable[[], object]) -> None:
    """Runs `check` once for a session. If it raised `BackendError`, so does every later call."""
    faults = vars(spark).setdefault("_sparkdeep_faults", {})
    if key not in faults:
        try:
            check()
            faults[key] = None
        except BackendError as error:
            faults[key] = str(error)
    if faults[key]:
        raise BackendError(faults[key])


class JarBackend(ABC):
    """Making one raises `BackendError` if the jars cannot be reached."""

    name = "jvm"
    _rows_to_predict_at_once = 4096

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    def check(
        self, libraries: Iterable[str] = (), device: str = "cpu", where: Where = "driver"
    ) -> None:
        """Raises `BackendError` unless a tiny query works, with those native libraries."""
        needs = (
            " ".join(sorted(libraries)),
            device,
            "driver" if is_plain_local(self._spark) else where,
        )
        checked_once(self._spark, needs, lambda: self._ask("probe", *needs))

    def check_graph(self, function: ModelRowFunction) -> None:
        """The JVM's ONNX Runtime is another release than Python's, and may lack an operator."""

        def load() -> None:
            try:
                self._ask("probeGraph", self._json(function))
            except ModelError as error:
                raise BackendError(f"On the JVM, {error}") from None

        checked_once(self._spark, function.model.source.id, load)

    def register(self, function: RowFunction, name: str, spark: SparkSession) -> None:
        self._ask("register", self._json(function), name)

    def predict(self, function: RowFunction, items: Iterable[Any]) -> Iterator[Any]:
        for columns in to_columns(function, items, self._rows_to_predict_at_once):
            results = self._ask("predict", self._json(function), _arrow_stream(columns))
            yield from (_as_collected(each, function.data_type) for each in pickle.loads(results))

    def read_file(self, path: Column, timeout: float, gives_reasons: bool) -> Column:
        reader = FileReader(0, Stores(), timeout)  # Scala has its own limit and settings.
        failures: Any = "give reasons" if gives_reasons else "missing is null"
        return self.call(ReadFunction.of(reader, failures), path)

    @abstractmethod
    def call(self, function: RowFunction, *columns: Column) -> Column: ...

    @abstractmethod
    def call_python(self, replacement: Column, udf: Column, rules: str) -> Column:
        """Scala's `PythonCall`, with its `rules` as JSON."""

    @abstractmethod
    def read_files(self, source: FileSource) -> DataFrame: ...

    @abstractmethod
    def nearest(self, queries: DataFrame, corpus: DataFrame, *options: str) -> DataFrame:
        """The options are the other arguments of `sparkdeep.nearest`, in order."""

    @abstractmethod
    def _ask(self, method: str, *arguments: str | bytearray) -> Any:
        """Calls a method of the bridge."""

    def _json(self, function: RowFunction) -> str:
        return function.to_json()


def _arrow_stream(columns: list[pa.Array]) -> bytearray:
    batch = pa.record_batch(columns, [str(place) for place in range(len(columns))])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return bytearray(sink.getvalue())


def _as_collected(value: Any, data_type: T.DataType) -> Any:
    if value is not None and isinstance(data_type, T.StructType):
        pairs = zip(data_type.fields, value, strict=True)
        return Row(**{field.name: _as_collected(item, field.dataType) for field, item in pairs})
    if value is not None and isinstance(data_type, T.ArrayType):
        return [_as_collected(item, data_type.elementType) for item in value]
    return value
