"""Models named `hf://owner/repo[@revision][/file]`, where the file is a graph or a folder.

A repository with no graph is converted. The cache keeps the result by commit, for Scala too.
"""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sparkdeep.errors import DownloadError, ModelError
from sparkdeep.models import cache
from sparkdeep.models.description import GRAPH
from sparkdeep.models.gather import gather
from sparkdeep.models.hub import MAX_RETRIES, is_commit
from sparkdeep.models.store import StoredModel

_CHECKPOINT = "config.json"
_NAME = re.compile(
    r"hf://(\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(refs/pr/\d+|refs/convert/[\w.-]+|\w[^/]*))?((?:/[^./][^/]*)*)/?",
    re.ASCII,
)


def split_name(name: str) -> tuple[str, str, str]:
    """The repository, the revision and the path inside it."""
    found = _NAME.fullmatch(name)
    if found is None:
        raise ModelError(f"{name} is not like hf://owner/repo[@revision][/file].")
    return found[1], (found[2] or "main").replace("%2F", "/"), found[3].removeprefix("/")


class HubModel:
    """`convert` writes a model folder for `owner/repo@revision`. With `skips_graphs`, it is used
    even if the repository has a graph."""

    def __init__(
        self,
        name: str,
        check_hashes: bool = False,
        convert: Callable[[str, Path], object] | None = None,
        skips_graphs: bool = False,
    ) -> None:
        self._convert, self._skips_graphs = convert, skips_graphs
        repository, self._revision, self._path = split_name(name)
        self._hub, self._check_hashes = cache.hub(name, repository), check_hashes

    def resolve(self) -> StoredModel:
        last = self._cached(self._revision, None)
        if last and is_commit(self._revision):
            return last
        try:
            return self._current(last)
        except DownloadError:  # A branch moves, so the cache answers only when the hub does not.
            if last:
                return last
            raise

    def _current(self, last: StoredModel | None) -> StoredModel:
        hub, path = self._hub, self._path
        graphs = [f"{path}/{GRAPH}"] if path else [GRAPH, f"onnx/{GRAPH}"]
        graphs = [path] if path.endswith(".onnx") else graphs
        checkpoints = [_CHECKPOINT] if self._convert and not path else []
        for file in checkpoints if self._skips_graphs else graphs + checkpoints:
            # With a copy to fall back on, a busy hub is not worth waiting for.
            if remote := hub.find(self._revision, file, 0 if last else MAX_RETRIES):
                at = remote.commit or self._revision
                model = (remote.commit and self._cached(at, last)) or self._download(file, at)
                for revision in (at, self._revision):
                    cache.write_note("hub", self._note_key(revision), model.id)
                return model
        missing = checkpoints if self._skips_graphs else graphs + checkpoints
        raise ModelError(
            f"The hub has no {' or '.join(missing)} in {hub.repository} at {self._revision}. Check "
            "the name, and for a private model run `hf auth login`."
        )

    def _download(self, graph: str, at: str) -> StoredModel:
        if graph == _CHECKPOINT and self._convert:
            return cache.add(self._hub.name, partial(self._convert, f"{self._hub.repository}@{at}"))
        folder, slash, file = graph.rpartition("/")

        def copy(needed: str, target: Path) -> bool:
            if remote := self._hub.find(at, folder + slash + needed):
                self._hub.download(at, folder + slash + needed, remote.sha256, target)
            return remote is not None

        name = self._hub.name
        return cache.add(name, partial(gather, name, file, graph != self._path, copy))

    def _cached(self, revision: str, checked: StoredModel | None) -> StoredModel | None:
        """The model that a revision last stood for. `checked` is already known to be whole."""
        key = self._note_key(revision)
        if checked and checked.id == cache.read_note("hub", key):
            return checked
        return cache.noted(self._hub.name, "hub", key, self._check_hashes)

    def _note_key(self, revision: str) -> str:
        key = (
            f"{self._hub.repository}@{revision}/{_CHECKPOINT if self._skips_graphs else self._path}"
        )
        return hashlib.sha256(key.encode()).hexdigest()
