"""Files on any Hadoop file system, from a Spark Connect client. The server needs the small jar."""

import base64
from pathlib import Path

from typing_extensions import Self

from sparkdeep.backends.driver.connect import ConnectBackend
from sparkdeep.backends.driver.hadoop import HadoopPath
from sparkdeep.backends.session import active_session, is_connect
from sparkdeep.backends.shipping.model import ShippedModel
from sparkdeep.errors import BackendError
from sparkdeep.models.store import StoredModel

_PIECE_BYTES = 8 << 20
_FOLDER = -1


def stored_path(uri: str) -> "HadoopPath | ServerPath":
    """A place on the active session's file systems."""
    spark = active_session()
    if spark is None or not is_connect(spark):
        return HadoopPath(uri)
    try:
        return ServerPath(ConnectBackend(spark), uri)
    except BackendError as error:
        raise BackendError(f"{uri} cannot be reached. {error}") from None


class ServerPath:
    """What saved stages and models need of `HadoopPath`."""

    def __init__(self, server: ConnectBackend, uri: str) -> None:
        self._server, self._uri = server, str(server.on_file("name", uri))

    def __str__(self) -> str:
        return self._uri

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._server, f"{self}/{name}")

    @property
    def name(self) -> str:
        return self._uri.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self._server, f"{self._uri.rpartition('/')[0]}/")

    def exists(self) -> bool:
        return self._size() is not None

    def is_file(self) -> bool:
        return self._size() not in (None, _FOLDER)

    def filled_files(self) -> list[str]:
        names = self._server.on_file("list", self._uri) if self.exists() else ()
        return [name for name in names if ((self / name)._size() or 0) > 0]

    def read(self) -> bytes:
        return b"".join(map(self._piece, range(0, self._size() or 0, _PIECE_BYTES)))

    def write(self, data: bytes) -> None:
        """Only for the record of a saved stage or pipeline."""
        self._server.on_file("writeRecord", self._uri, data.decode())

    def write_model(self, model: StoredModel) -> None:
        self._server.send(ShippedModel(model))
        self._server.on_file("writeModel", self._uri, model.id)

    def download(self, target: Path) -> None:
        size = self._size()
        if size is None:
            raise FileNotFoundError(f"{self} does not exist.")
        if size == _FOLDER:
            target.mkdir()
            for name in self._server.on_file("list", self._uri):
                (self / name).download(target / Path(name).name)
        else:
            with target.open("wb") as file:
                file.writelines(map(self._piece, range(0, size, _PIECE_BYTES)))

    def _size(self) -> int | None:
        size: int | None = self._server.on_file("size", self._uri)
        return size

    def _piece(self, start: int) -> bytes:
        return base64.b64decode(
            self._server.on_file("read", self._uri, str(start), str(_PIECE_BYTES))
        )
