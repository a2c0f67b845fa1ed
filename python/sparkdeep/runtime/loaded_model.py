"""A model in a process's memory."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from sparkdeep.models.graph_edits import GraphEdit
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.onnx_model import OnnxModel

_Part = TypeVar("_Part")


class LoadedModel:
    """Its parts, such as graphs and a tokenizer, each load when rows first need them."""

    def __init__(self, stored: StoredModel, gpu: int | None, threads: int) -> None:
        self.name, self.folder, self.description = stored.name, stored.folder, stored.describe()
        self.stored, self.gpu, self._threads = stored, gpu, threads
        self._parts: dict[str, Any] = {}
        self._lock = threading.RLock()

    def part(self, name: str, load: Callable[[], _Part]) -> _Part:
        with self._lock:
            if name not in self._parts:
                self._parts[name] = load()
            part: _Part = self._parts[name]
            return part

    def graph(self, file: str | None = None, edit: GraphEdit | None = None) -> OnnxModel:
        """A file is loaded once, and so always with the same `edit`."""
        path = self.folder / (file or self.stored.graph)
        return self.part(
            path.name, lambda: OnnxModel(self.name, path, self.gpu, self._threads, edit)
        )

    def text_tower(self) -> "LoadedModel":
        return self.part(
            "text", lambda: LoadedModel(self.stored.text_tower(), self.gpu, self._threads)
        )
