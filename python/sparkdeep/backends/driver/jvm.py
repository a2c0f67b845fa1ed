"""The JVM backend: calls to the jars' one bridge class, through py4j."""

import pickle
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from py4j.java_gateway import JavaClass
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import types as T

from sparkdeep.backends.driver.jars import jars
from sparkdeep.backends.session import is_local
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.backends.shipping.functions import RowFunction
from sparkdeep.backends.shipping.python_values import to_columns
from sparkdeep.errors import BackendError, InputError, ModelError, NoImagesError
from sparkdeep.version import __version__

_PYTHON_ERRORS = {
    "sparkdeep.BackendException": BackendError,
    "sparkdeep.InputException": InputError,
    "sparkdeep.ModelException": ModelError,
    "sparkdeep.NoImagesException": NoImagesError,
}
_attaching = threading.Lock()


class JvmBackend:
    """The jars, attached to a classic session. Raises `BackendError` if they cannot be."""

    name = "jvm"

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        try:
            with _attaching:
                self._bridge = _attach(spark)(spark._jsparkSession)
            version = self._bridge.version()
        except Py4JError as error:
            raise BackendError(f"sparkdeep's jars could not be loaded: {error}") from error
        if version != __version__:
            raise BackendError(
                f"Spark's classpath has sparkdeep {version}, but Python has {__version__}. "
                "Remove that jar: the Python package brings its own."
            )

    def start_engine(self) -> None:
        with _own_errors():
            self._bridge.startEngine()

    def natives(self) -> str:
        """The native libraries, once all have loaded."""
        with _own_errors():
            return str(self._bridge.natives())

    def model_rows(self) -> int:
        """How many rows the driver's JVM has put through a model."""
        return int(self._bridge.modelRows())

    def call(self, function: RowFunction, *columns: Column) -> Column:
        with _own_errors():
            return Column(self._bridge.call(function.to_json(), [each._jc for each in columns]))

    def register(self, function: RowFunction, name: str, spark: SparkSession) -> None:
        with _own_errors():
            self._bridge.register(function.to_json(), name)

    def predict(self, function: RowFunction, items: Iterable[Any]) -> Iterator[Any]:
        for columns in to_columns(function, items):
            with _own_errors():
                results = self._bridge.predict(function.to_json(), _arrow_stream(columns))
            yield from (_as_collected(each, function.data_type) for each in pickle.loads(results))

    def read_file(self, path: Column, timeout: float, gives_reasons: bool) -> Column:
        return Column(self._bridge.readFile(path._jc, timeout, gives_reasons))

    def read_files(self, source: FileSource) -> DataFrame:
        with _own_errors():
            frame = self._bridge.readFiles(source.to_json())
        return DataFrame(frame, self._spark)


def _arrow_stream(columns: list[pa.Array]) -> bytearray:
    batch = pa.record_batch(columns, [str(place) for place in range(len(columns))])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return bytearray(sink.getvalue())


def _attach(spark: SparkSession) -> Any:
    """The bridge class. Jars that the user put on the classpath are theirs to ship."""
    context: Any = spark.sparkContext
    jvm = context._jvm
    found = isinstance(jvm.sparkdeep.bridge.Bridge, JavaClass)
    # The driver's JVM outlives a SparkContext, but a new context's executors need the jars again.
    ours = getattr(context._gateway, "_sparkdeep_jars", None)
    if not found:
        ours = jars(spark.version, jvm.scala.util.Properties.versionNumberString())
        loader = spark._jsparkSession.sharedState().jarClassLoader().getParent()
        for jar in ours:
            loader.addURL(jvm.java.io.File(str(jar)).toURI().toURL())
        context._gateway._sparkdeep_jars = ours
    if ours and not getattr(context, "_sparkdeep_attached", False):
        if not is_local(context):
            for jar in ours:
                context._jsc.addJar(jar.as_uri())
        context._sparkdeep_attached = True
    return jvm.sparkdeep.bridge.Bridge


@contextmanager
def _own_errors() -> Iterator[None]:
    """Raises a sparkdeep exception from the JVM as the Python error of the same meaning."""
    try:
        yield
    except (Py4JJavaError, CapturedException) as error:
        thrown = error.java_exception if isinstance(error, Py4JJavaError) else error._origin
        if thrown is None or thrown.getClass().getName() not in _PYTHON_ERRORS:
            raise
        raise _PYTHON_ERRORS[thrown.getClass().getName()](thrown.getMessage()) from None


def _as_collected(value: Any, data_type: T.DataType) -> Any:
    if value is not None and isinstance(data_type, T.StructType):
        pairs = zip(data_type.fields, value, strict=True)
        return Row(**{field.name: _as_collected(item, field.dataType) for field, item in pairs})
    if value is not None and isinstance(data_type, T.ArrayType):
        return [_as_collected(item, data_type.elementType) for item in value]
    return value
