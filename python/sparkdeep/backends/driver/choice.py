"""Chooses between the JVM and the Python backend."""

import logging
from functools import cache

from pyspark.sql import DataFrame, SparkSession

from sparkdeep.backends.driver import python_source
from sparkdeep.backends.driver.connect import ConnectBackend
from sparkdeep.backends.driver.jar_backend import JarBackend, Where
from sparkdeep.backends.driver.python import PythonBackend
from sparkdeep.backends.session import is_connect
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.backends.shipping.functions import ModelRowFunction, RowFunction
from sparkdeep.errors import BackendError
from sparkdeep.models.catalog import list_models

Backend = JarBackend | PythonBackend


def check_name(backend: str) -> None:
    if backend not in ("auto", "jvm", "python"):
        raise ValueError(f"backend must be 'auto', 'jvm' or 'python', not {backend!r}.")


def jar_backend(spark: SparkSession) -> JarBackend:
    """The jars, attached to a session on which their plans work. Or else `BackendError`."""
    if is_connect(spark):
        backend: JarBackend = ConnectBackend(spark)
    else:
        from sparkdeep.backends.driver.jvm import JvmBackend  # A Connect client may have no py4j.

        backend = JvmBackend(spark)
    backend.check()
    return backend


def choose(
    backend: str,
    spark: SparkSession | None,
    function: RowFunction | None = None,
    where: Where = "executor",
    library: str = "http",
) -> Backend:
    """The backend for a function on a session, or else for other work that needs a `library` of the
    JVM's. One that is asked for by name never falls back."""
    check_name(backend)
    if spark is None:
        if backend == "jvm":
            raise BackendError(
                'The JVM backend needs a SparkSession. Start one, or pass backend="python".'
            )
        return PythonBackend()
    if backend == "python":
        return PythonBackend(lambda: jar_backend(spark))
    try:
        jvm = jar_backend(spark)
        if backend == "auto":
            _check(jvm, function, where, library)
        elif isinstance(function, ModelRowFunction):
            # A user who names the JVM may know that the job needs less, such as no WebP decoder.
            jvm.check(["engine"])
    except BackendError as error:
        if backend == "jvm":
            raise
        _warn_once(str(error))
        return PythonBackend(lambda: jar_backend(spark), instead_of_jvm=str(error))
    return jvm


def _check(jvm: JarBackend, function: RowFunction | None, where: Where, library: str) -> None:
    if not isinstance(function, ModelRowFunction):
        jvm.check(function.jvm_libraries if function else [library], "cpu", where)
        return
    jvm.check(function.inference.jvm_libraries, function.device, where)
    if not list_models(name=function.name):
        jvm.check_graph(function)


def read_files(spark: SparkSession, source: FileSource) -> DataFrame:
    """By Scala's source wherever the small jar can load."""
    try:
        jvm = jar_backend(spark)
        jvm.check(where="executor")
    except BackendError as error:
        _warn_once(str(error))
        return python_source.read(spark, source)
    return jvm.read_files(source)


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger("sparkdeep").warning("sparkdeep is using its Python backend. %s", cause)
