"""The JVM backend on a classic session: calls to the jars' one bridge class, through py4j."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.java_gateway import JavaClass
from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import Column, DataFrame, SparkSession

from sparkdeep.backends.driver.jar_backend import PYTHON_ERRORS, JarBackend, checked_once
from sparkdeep.backends.driver.jars import jars
from sparkdeep.backends.session import is_local
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.backends.shipping.functions import RowFunction
from sparkdeep.errors import BackendError
from sparkdeep.version import __version__

_attaching = threading.Lock()


class JvmBackend(JarBackend):
    def __init__(self, spark: SparkSession) -> None:
        super().__init__(spark)
        with _attaching:
            checked_once(spark, "jars", self._check_jars)
            self._bridge = _attach(spark)(spark._jsparkSession)

    def model_rows(self) -> int:
        """How many rows the driver's JVM has put through a model."""
        return int(self._bridge.modelRows())

    def call(self, function: RowFunction, *columns: Column) -> Column:
        return Column(self._ask("call", function.to_json(), [each._jc for each in columns]))

    def call_python(self, replacement: Column, udf: Column, rules: str) -> Column:
        return Column(self._ask("callPython", replacement._jc, udf._jc, rules))

    def read_files(self, source: FileSource) -> DataFrame:
        return DataFrame(self._ask("readFiles", source.to_json()), self._spark)

    def nearest(self, queries: DataFrame, corpus: DataFrame, *options: str) -> DataFrame:
        frames = [queries._jdf] if corpus is queries else [queries._jdf, corpus._jdf]
        return DataFrame(self._ask("nearest", frames, *options), self._spark)

    def _ask(self, method: str, *arguments: Any) -> Any:
        with _own_errors():
            return getattr(self._bridge, method)(*arguments)

    def _check_jars(self) -> None:
        try:
            version = _attach(self._spark)(self._spark._jsparkSession).version()
        except BackendError:
            raise
        except Exception as error:  # A platform may refuse any of those calls, in its own way.
            cause = error.java_exception if isinstance(error, Py4JJavaError) else error
            raise BackendError(f"sparkdeep's jars could not be loaded: {cause}") from error
        if version != __version__:
            raise BackendError(
                f"Spark's classpath has sparkdeep {version}, but Python has {__version__}. "
                "Remove that jar: the Python package brings its own."
            )


def _attach(spark: SparkSession) -> Any:
    """The bridge class. Jars that the user put on the classpath are theirs to ship."""
    context: Any = spark.sparkContext
    jvm = context._jvm
    if (java := jvm.java.lang.System.getProperty("java.specification.version")).startswith("1."):
        raise BackendError(f"sparkdeep's jars need Java 11 or later, but Spark runs on {java}.")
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
        if thrown is None or thrown.getClass().getName() not in PYTHON_ERRORS:
            raise
        raise PYTHON_ERRORS[thrown.getClass().getName()](thrown.getMessage()) from None
