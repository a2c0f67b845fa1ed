"""Files on any Hadoop file system, from the driver of a classic session. This needs no jar."""

from pathlib import Path
from typing import Any

from typing_extensions import Self

from sparkdeep.backends.session import active_session, is_connect
from sparkdeep.errors import BackendError
from sparkdeep.models import disk
from sparkdeep.models.store import StoredModel


def hadoop_setting(spark: Any, key: str) -> str | None:
    return spark.sparkContext._jsc.hadoopConfiguration().get(key) or None


def working_directory(spark: Any) -> str:
    """The folder of the session's default file system in which Hadoop looks for relative paths."""
    conf = spark._jsparkSession.sessionState().newHadoopConf()
    files = spark._jvm.org.apache.hadoop.fs.FileSystem.get(conf)
    return str(files.getWorkingDirectory().toUri().getPath())


def driver_heap(spark: Any) -> int:
    return int(spark._jvm.java.lang.Runtime.getRuntime().maxMemory())


class HadoopPath:
    def __init__(self, uri: str) -> None:
        spark: Any = active_session()
        if spark is None or is_connect(spark):
            raise BackendError(f"Reaching {uri} needs a SparkSession.")
        self._new = spark._jvm.org.apache.hadoop.fs.Path
        self._files = self._new(uri).getFileSystem(spark.sparkContext._jsc.hadoopConfiguration())
        self._path = self._files.makeQualified(self._new(uri))

    def __str__(self) -> str:
        return str(self._path.toString())

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self}/{name}")

    @property
    def name(self) -> str:
        return str(self._path.getName())

    @property
    def parent(self) -> Self:
        return type(self)((self._path.getParent() or self._path).toString())

    def exists(self) -> bool:
        return bool(self._files.exists(self._path))

    def is_file(self) -> bool:
        return bool(self._files.getFileStatus(self._path).isFile())

    def filled_files(self) -> list[str]:
        """The names in this folder of the files that are not empty."""
        found = self._files.listStatus(self._path) if self.exists() else ()
        return [status.getPath().getName() for status in found if status.getLen() > 0]

    def read(self) -> bytes:
        stream = self._files.open(self._path)
        try:
            return bytes(stream.readAllBytes())
        finally:
            stream.close()

    def write(self, data: bytes) -> None:
        stream = self._files.create(self._path, True)
        try:
            stream.write(bytearray(data))
        finally:
            stream.close()

    def delete(self) -> None:
        """With all that is in it, if it exists."""
        self._files.delete(self._path, True)

    def upload(self, source: Path) -> None:
        self._files.copyFromLocalFile(self._new(f"file:{source}"), self._path)

    def write_model(self, model: StoredModel) -> None:
        for name in disk.names(model.folder):
            (self / name).upload(model.folder / name)

    def download(self, target: Path) -> None:
        self._files.copyToLocalFile(False, self._path, self._new(f"file:{target}"), True)
