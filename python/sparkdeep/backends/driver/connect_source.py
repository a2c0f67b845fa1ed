"""`read_images` and `read_files` on Spark Connect: Scala's source, as a view on the server."""

import re
import uuid
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkdeep.backends.driver.jars import jars
from sparkdeep.backends.shipping.file_source import FileSource
from sparkdeep.errors import BackendError, NoImagesError
from sparkdeep.version import __version__


def attach(spark: Any) -> None:
    """Gives the session sparkdeep's small jar, unless the server has it. Raises `BackendError`."""
    if not hasattr(spark, "_sparkdeep_refusal"):
        spark._sparkdeep_refusal = _try_to_attach(spark)
    if spark._sparkdeep_refusal:
        raise BackendError(spark._sparkdeep_refusal)


def read(spark: SparkSession, source: FileSource) -> DataFrame:
    view = f"sparkdeep_files_{uuid.uuid4().hex}"
    try:
        _call(spark, source=source.to_json(), view=view)
    except PySparkException as error:
        if found := re.search(r"\(sparkdeep\.NoImagesException\) (.*)", str(error)):
            raise NoImagesError(found[1]) from None
        raise
    return (spark.readStream if source.stream else spark.read).table(view)


def _try_to_attach(spark: Any) -> str | None:
    try:
        try:
            version = _call(spark)
        except PySparkException:
            spark.addArtifacts(
                str(jars(spark.version, "2.12" if spark.version.startswith("3.") else "2.13")[0])
            )
            version = _call(spark)
    except Exception as error:  # A server's refusal of an artifact comes as gRPC's own error.
        return f"The server does not take sparkdeep's jar: {str(error).strip()[:300]}"
    if version != __version__:
        return f"The server has sparkdeep {version}, but Python has {__version__}."
    return None


def _call(spark: SparkSession, **options: str) -> str:
    """Has the server analyse `ConnectBridge` once, and gives its version."""
    return spark.read.format("sparkdeep.bridge.ConnectBridge").options(**options).load().columns[0]
