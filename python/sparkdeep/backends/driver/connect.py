"""The JVM backend on Spark Connect: requests to the server's `ConnectBridge`."""

import base64
import hashlib
import json
import uuid
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdeep.backends.driver.jar_backend import PYTHON_ERRORS, JarBackend, checked_once
from sparkdeep.backends.driver.jars import jars
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.backends.shipping.functions import ModelRowFunction, RowFunction
from sparkdeep.backends.shipping.model import ShippedModel
from sparkdeep.errors import BackendError
from sparkdeep.version import __version__

_PYTHON_CALL = "sparkdeep_python"


def _new_name(kind: str) -> str:
    return f"sparkdeep_{kind}_{uuid.uuid4().hex}"


def _as_view(rows: DataFrame) -> str:
    """The view stays, since dropping it would take `rows` out of Spark's cache."""
    view = _new_name("rows")
    rows.createTempView(view)
    return view


class ConnectBackend(JarBackend):
    """A server with no jars is sent the small one, which reads files but runs no model."""

    _rows_to_predict_at_once = 256  # A reply must fit one of gRPC's messages.

    def __init__(self, spark: SparkSession) -> None:
        super().__init__(spark)
        checked_once(spark, "jars", self._attach)

    def call(self, function: RowFunction, *columns: Column) -> Column:
        text = self._json(function)
        name = f"sparkdeep_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        if isinstance(function, ModelRowFunction):
            checked_once(self._spark, name, lambda: self._ask("register", text, name))
        else:  # A read takes the session's settings as they are now.
            self._ask("register", text, name)
        return F.call_function(name, *columns)

    def call_python(self, replacement: Column, udf: Column, rules: str) -> Column:
        checked_once(
            self._spark, _PYTHON_CALL, lambda: self._ask("registerPythonCall", _PYTHON_CALL)
        )
        return F.call_function(_PYTHON_CALL, replacement, udf, F.lit(rules))

    def read_files(self, source: FileSource) -> DataFrame:
        view = _new_name("files")
        self._ask("view", source.to_json(), view)
        return (self._spark.readStream if source.stream else self._spark.read).table(view)

    def nearest(self, queries: DataFrame, corpus: DataFrame, *options: str) -> DataFrame:
        asked = _as_view(queries)
        return self._table(
            "nearest", asked, asked if corpus is queries else _as_view(corpus), *options
        )

    def on_disk(self, rows: DataFrame) -> DataFrame:
        """A lazy `localCheckpoint`, which Connect has only from Spark 4."""
        return self._table("onDisk", _as_view(rows))

    def _table(self, method: str, *arguments: str) -> DataFrame:
        view = _new_name("rows")
        self._ask(method, *arguments, view)
        return self._spark.table(view)

    def send(self, model: ShippedModel) -> None:
        model_id = model.source.id
        checked_once(
            self._spark,
            ("sent", model_id),
            lambda: self._ask("receiveModel", model_id, *model.send(self._spark)),
        )

    def on_file(self, method: str, uri: str, *arguments: str) -> Any:
        """A method of Scala's `ServerFile`."""
        return self._ask("file", method, uri, *arguments)

    def _json(self, function: RowFunction) -> str:
        if function.shipped:
            self.send(function.shipped)
        return function.to_json()

    def _ask(self, method: str, *arguments: str | bytearray) -> Any:
        texts = [a if isinstance(a, str) else base64.b64encode(a).decode() for a in arguments]
        reply = json.loads(self._column_names(request=json.dumps([method, *texts]))[1])
        if "error" in reply:
            raise PYTHON_ERRORS[reply["error"]](reply["message"])
        return base64.b64decode(reply["value"]) if method == "predict" else reply["value"]

    def _column_names(self, **options: str) -> list[str]:
        """Has the server analyse `ConnectBridge` once."""
        reader = self._spark.read.format("sparkdeep.bridge.ConnectBridge")
        return reader.options(**options).load().columns

    def _attach(self) -> None:
        try:
            try:
                version = self._column_names()[0]
            except PySparkException:
                self._spark.addArtifacts(str(jars(self._spark.version, self._scala())[0]))
                version = self._column_names()[0]
        except Exception as error:  # A server's refusal of an artifact comes as gRPC's own error.
            cause = str(error).strip()[:300]
            raise BackendError(f"The server does not take sparkdeep's jar: {cause}") from None
        if version != __version__:
            raise BackendError(f"The server has sparkdeep {version}, but Python has {__version__}.")

    def _scala(self) -> str:
        if not self._spark.version.startswith("3."):
            return "2.13"
        query = "SELECT java_method('scala.util.Properties', 'versionNumberString')"
        return str(self._spark.sql(query).collect()[0][0])
