"""The pure-Python backend: functions as Python UDFs."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from sparkdeep.backends.driver.files import file_reader
from sparkdeep.backends.driver.jar_backend import JarBackend
from sparkdeep.backends.session import (
    is_plain_local,
    prepare_workers,
    session,
    spark_version,
)
from sparkdeep.backends.shipping.functions import IMAGE_ERROR, ReadFunction, RowFunction
from sparkdeep.backends.worker import udfs
from sparkdeep.errors import BackendError
from sparkdeep.models.constants import words


@dataclass(frozen=True)
class PythonBackend:
    """It needs no jar. Where `find_jars` gives one, that checks the columns' types before any job,
    and keeps our Arrow batches short, which Python alone could do only for the whole session."""

    find_jars: Callable[[], JarBackend] | None = None
    instead_of_jvm: str | None = None  # Why `auto` passed over the JVM backend.

    name = "python"

    def call(self, function: RowFunction, *columns: Column) -> Column:
        spark = session()
        rules = function.rules_for(len(columns))
        jars = self._helping_jars(spark)
        result: Column = _udf(function, spark, jars)(*columns)
        if jars is None:
            return result
        texts = json.dumps([(rule.type_pattern, rule.expected) for rule in rules])
        return jars.call_python(_kept_out_of_filters(result, spark), result, texts)

    def register(self, function: RowFunction, name: str, spark: SparkSession) -> None:
        spark.udf.register(name, _udf(function, spark, self._helping_jars(spark)))

    def predict(self, function: RowFunction, items: Iterable[Any]) -> Iterator[Any]:
        return udfs.on_items(function, items)

    def read_file(self, path: Column, timeout: float, gives_reasons: bool) -> Column:
        reader = replace(file_reader(session()), timeout=timeout)
        function = ReadFunction.of(reader, "give reasons" if gives_reasons else "missing is null")
        return self.call(function, path)

    def _helping_jars(self, spark: SparkSession) -> JarBackend | None:
        """The jars, if a UDF works with them. A failure of the workers themselves is not kept,
        since the user may yet install sparkdeep there."""
        if self.find_jars is None:
            return None
        worked: set[bool] = vars(spark).setdefault("_sparkdeep_udf_worked_with_jars", set())
        candidates: list[JarBackend | None] = [None]
        with suppress(BackendError):
            candidates.insert(0, self.find_jars())
        if known := [jars for jars in candidates if bool(jars) in worked]:
            return known[0]
        for jars in candidates:
            try:
                check_workers(spark, jars)
            except BackendError as error:
                cause = str(error)
            else:
                worked.add(bool(jars))
                return jars
        if self.instead_of_jvm is not None:
            cause = f"Neither backend can run. {self.instead_of_jvm} {cause}"
        raise BackendError(cause)


def check_workers(spark: SparkSession, jars: JarBackend | None) -> None:
    """Runs a UDF on one row."""
    if is_plain_local(spark):
        return
    try:
        spark.range(0, 1, 1, 1).select(_udf(IMAGE_ERROR, spark, jars)(F.lit(b""))).collect()
    except Exception as error:  # They differ between Sparks, and between classic and Connect.
        if "cancelled" in str(error):  # That tells nothing.
            raise
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        cause = next((line for line in reversed(lines) if "Error: " in line), lines[0])
        raise BackendError(
            f"The executors' Python cannot run sparkdeep. Install it there. ({cause[:300]})"
        ) from None


def _kept_out_of_filters(result: Column, spark: SparkSession) -> Column:
    """Spark copies a Python UDF into each filter on its result. From 4.2 it does not if the column
    also has a regular expression. This one is reached only by a null, which it leaves a null."""
    if spark_version(spark) < (4, 2):
        return result
    return F.coalesce(result, F.when(result.cast("string").rlike("."), result))


def _udf(function: RowFunction, spark: SparkSession, jars: JarBackend | None) -> Any:
    prepare_workers()
    if function.arguments[0].takes_images:
        function = replace(function, files=file_reader(spark))
    has_arrow_udfs = spark_version(spark) >= (4, 1)
    run: Any = (udfs.for_arrow if has_arrow_udfs else udfs.for_pandas)(function)
    if jars is not None:
        run.mark = words("python.mark")[0]  # It is pickled with the function.
    makers: Any = F  # Its type stubs leave out the vectorised UDFs.
    return (makers.arrow_udf if has_arrow_udfs else makers.pandas_udf)(run, function.data_type)
