"""How a session's Python workers read files."""

import re
from collections.abc import Mapping

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkdeep.backends.driver.hadoop import driver_heap, hadoop_setting, working_directory
from sparkdeep.backends.session import is_connect, setting
from sparkdeep.models.constants import constant
from sparkdeep.reading.file_reader import FileReader
from sparkdeep.reading.stores import Stores

_S3_SETTINGS = {
    "endpoint": "endpoint_override",
    "endpoint.region": "region",
    "connection.ssl.enabled": "scheme",
    "access.key": "access_key",
    "secret.key": "secret_key",
    "session.token": "session_token",
}


def file_reader(spark: SparkSession, options: Mapping[str, str] | None = None) -> FileReader:
    """With the session's Hadoop settings, over which `options` win."""

    def own(key: str) -> str | None:
        return (
            (options or {}).get(key)
            or setting(spark, key)
            or setting(spark, f"spark.hadoop.{key}")
            or (None if is_connect(spark) else hadoop_setting(spark, key))
        )

    default = own("fs.defaultFS") or _default_file_system_of_server(spark)
    is_remote = "://" in default and not default.startswith("file:")
    s3 = {name: own(f"fs.s3a.{key}") for key, name in _S3_SETTINGS.items()}
    s3["scheme"] = "http" if s3["scheme"] == "false" else None
    stores = Stores(
        default_uri=default if is_remote else "file:///",
        working_folder=working_directory(spark) if is_remote and not is_connect(spark) else None,
        s3=tuple((name, value) for name, value in s3.items() if value),
    )
    return FileReader(max_file_bytes(spark), stores)


def _default_file_system_of_server(spark: SparkSession) -> str:
    """On Connect, only this statement sees the server's core-site.xml. A platform may refuse it."""
    try:
        return str(spark.sql("SET fs.defaultFS").collect()[0].value)
    except PySparkException:
        return "file:///"


def max_file_bytes(spark: SparkSession) -> int:
    """The size of the largest file that is read. Scala's `ReadFunction` has the same rule."""
    local = (setting(spark, "spark.master") or "").partition("[")[0] == "local"
    if local and not is_connect(spark):
        heap = driver_heap(spark)
    else:
        size = setting(spark, f"spark.{'driver' if local else 'executor'}.memory") or "1g"
        number, unit = re.findall(r"(\d+)(\w?)", size.lower())[0]
        heap = int(number) * 1024 ** "bkmgtp".index(unit or "m")
    return min(heap // constant("files.in_heap"), constant("files.max_bytes"))
