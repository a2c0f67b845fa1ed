"""Gets a model's files to Python workers."""

import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pyspark

from sparkdeep.backends.session import active_context, active_session, is_local
from sparkdeep.models import disk, store
from sparkdeep.models.store import StoredModel

_lock = threading.Lock()
_sent: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class ShippedModel:
    """A model that reaches workers by being pickled.

    Pickling adds its files to the running session, once, so a predictor outlives a session. Spark
    cannot take an added file back, and removes them when the session ends.
    """

    source: StoredModel
    received: tuple[str, ...] = field(default=(), compare=False)

    @property
    def name(self) -> str:
        return self.source.name

    def stored(self) -> StoredModel:
        """The model on this machine's disk."""
        if not self.received or pyspark.TaskContext.get() is None:
            return self.source
        root = Path(pyspark.SparkFiles.getRootDirectory())

        def assemble(folder: Path) -> None:
            # In a stream on Connect, a worker is told the folder above its session's own.
            is_own = (root / self._parcel(0)).exists()
            for source in [root] if is_own else root.glob("*/"):
                with suppress(FileNotFoundError, NotADirectoryError):
                    self._link(source, folder)
                    if is_own or store.id_of_folder(folder) == self.source.id:
                        return
                shutil.rmtree(folder, ignore_errors=True)
            raise FileNotFoundError(f"The files of {self.name} did not reach this executor.")

        # The folder goes beside Spark's copies, so all of an executor's workers share it, and Spark
        # removes it with them.
        folder = disk.publish(root / f"sparkdeep-{self.source.id}", assemble)
        return StoredModel(self.name, self.source.id, folder)

    def _link(self, parcels: Path, folder: Path) -> None:
        for index, name in enumerate(self.received):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            disk.link_or_copy(parcels / self._parcel(index), folder / name)

    def __reduce__(self) -> tuple[Any, ...]:
        return ShippedModel, (self.source, self.send(active_context() or active_session()))

    def _parcel(self, index: int) -> str:
        return f"sparkdeep-{self.source.id}-{index}"

    def send(self, target: Any) -> tuple[str, ...]:
        """Adds the files to a SparkContext or a Connect session, and gives their own names."""
        if target is None:
            return self.received
        connect = target is not active_context()
        if not connect and is_local(target):
            return ()
        names = disk.names(self.source.folder)
        with _lock:
            if self.source.id not in _sent.setdefault(target, set()):
                for index, name in enumerate(names):
                    link = partial(disk.link_or_copy, self.source.folder / name)
                    parcel = str(disk.publish(disk.scratch() / self._parcel(index), link))
                    if connect:
                        target.addArtifacts(parcel, file=True)
                        Path(parcel).unlink()  # The server has its own copy now.
                    else:
                        target.addFile(parcel)
                _sent[target].add(self.source.id)
        return tuple(names)
