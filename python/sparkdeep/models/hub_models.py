"""Models named `hf://owner/repo[@revision][/file]`, where the file is a graph or a folder."""

import hashlib
import os
import re
from functools import partial
from pathlib import Path

from sparkdeep.errors import DownloadError, ModelError
from sparkdeep.models import disk, store
from sparkdeep.models.description import GRAPH
from sparkdeep.models.gather import gather
from sparkdeep.models.hub import Hub, is_commit
from sparkdeep.models.store import StoredModel

_NAME = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)(?:@(\w[^/]*))?((?:/[^./][^/]*)*)/?", re.ASCII)


def split_name(name: str) -> tuple[str, str, str]:
    """The repository, the revision and the path inside it."""
    found = _NAME.fullmatch(name)
    if found is None:
        raise ModelError(f"{name} is not like hf://owner/repo[@revision][/file].")
    return found[1], found[2] or "main", found[3].removeprefix("/")


class HubModel:
    def __init__(self, name: str) -> None:
        repository, self._revision, self._path = split_name(name)
        self._hub = Hub(name, repository)

    def resolve(self) -> StoredModel:
        last = self._cached(self._revision)
        if last and is_commit(self._revision):
            return last
        try:
            return self._current()
        except DownloadError:  # A branch moves, so the cache answers only when the hub does not.
            if last:
                return last
            raise

    def _current(self) -> StoredModel:
        hub, path = self._hub, self._path
        graphs = [f"{path}/{GRAPH}"] if path else [GRAPH, f"onnx/{GRAPH}"]
        graphs = [path] if path.endswith(".onnx") else graphs
        for graph in graphs:
            if remote := hub.find(self._revision, graph):
                at = remote.commit or self._revision
                model = (self._cached(at) if remote.commit else None) or self._download(graph, at)
                for revision in (at, self._revision):
                    self._remember(revision, model)
                return model
        raise ModelError(
            f"The hub has no {' or '.join(graphs)} in {hub.repository} at {self._revision}. If "
            f"that is a PyTorch model, run `sparkdeep convert {hub.repository} --out FOLDER`."
        )

    def _download(self, graph: str, at: str) -> StoredModel:
        folder, slash, file = graph.rpartition("/")

        def copy(needed: str, target: Path) -> bool:
            if remote := self._hub.find(at, folder + slash + needed):
                self._hub.download(at, folder + slash + needed, remote.sha256, target)
            return remote is not None

        fill = partial(gather, self._hub.name, file, graph != self._path, copy)
        return store.keep(self._hub.name, fill, partial(store.place, "models"))

    def _pointer(self, revision: str) -> Path:
        """A file that holds the id of the model that a revision last stood for."""
        key = f"{self._hub.repository}@{revision}/{self._path}"
        return store.place("hub", hashlib.sha256(key.encode()).hexdigest())

    def _cached(self, revision: str) -> StoredModel | None:
        if not self._pointer(revision).exists():
            return None
        folder = store.place("models", self._pointer(revision).read_text())
        return StoredModel(self._hub.name, folder.name, folder) if folder.exists() else None

    def _remember(self, revision: str, model: StoredModel) -> None:
        file = self._pointer(revision)
        file.parent.mkdir(parents=True, exist_ok=True)
        if os.access(file.parent, os.W_OK):
            with disk.temporary(file.parent) as new:
                new.write_text(model.id)
                new.replace(file)
