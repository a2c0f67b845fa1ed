"""Finds the model that a string names: in the catalog, on the hub, on disk, or through Hadoop."""

import os
import re
from functools import partial
from pathlib import Path

from sparkdeep.backends.driver.server_path import stored_path
from sparkdeep.errors import DownloadError, ModelError
from sparkdeep.models import cache, disk, store
from sparkdeep.models.catalog import CatalogEntry, list_models
from sparkdeep.models.gather import gather
from sparkdeep.models.hub_models import HubModel

Model = str | os.PathLike[str] | CatalogEntry


def resolve(model: Model | store.StoredModel, check_hashes: bool = False) -> store.StoredModel:
    """The model, checked and ready for either backend."""
    if isinstance(model, store.StoredModel):
        return model
    if isinstance(model, CatalogEntry):
        return cache.catalog_model(model, check_hashes)
    if isinstance(model, str) and (entries := list_models(name=model)):
        return cache.catalog_model(entries[0], check_hashes)

    from sparkdeep.authoring.prepare import prepare  # Importing onnx takes a while.

    return prepare(own_model(os.fspath(model), check_hashes))


def own_model(name: str, check_hashes: bool = False) -> store.StoredModel:
    """A model that is not the catalog's, as it is stored."""
    if name.startswith("hf://"):
        return HubModel(name, check_hashes).resolve()
    if not re.match(r"[A-Za-z][\w+.-]+:/", name):
        return store.local_model(name, Path(name).expanduser())
    source = stored_path(name)
    if not source.exists():
        raise ModelError(f"There is no model at {name}.")

    def beside(file: str, target: Path) -> bool:
        if exists := (source.parent / file).exists():
            (source.parent / file).download(target)
        return exists

    if source.is_file():
        return store.keep(name, partial(gather, name, source.name, False, beside))
    with disk.temporary(disk.scratch()) as copy:
        source.download(copy)
        return store.local_model(name, copy)


def fetch(model: Model, out: str | os.PathLike[str] | None = None) -> Path:
    """Fill the cache with a model or, given `out`, write it there. Gives the model's folder.

    The cache is `SPARKDEEP_HOME`, by default `~/.cache/sparkdeep`. A cached file with the wrong
    hash is downloaded again. A written folder is self-contained, for a cluster with no internet.
    Without `out`, a folder that is not in the cache lasts only as long as this process.
    """
    stored = resolve(model, check_hashes=True)
    return stored.folder if out is None else store.write(stored, Path(out).expanduser())


def fetch_into_cache(name: str) -> Path:
    """Like `fetch` with no `out`, but the folder outlasts this process."""
    stored = resolve(name, check_hashes=True)
    if stored.folder.is_relative_to(cache.home() / "models"):
        return stored.folder
    if cache.is_writable():
        return cache.add(name, partial(store.link_files, stored)).folder
    if name.startswith("hf://"):  # The cache may hold it as it was before it was prepared.
        folder = own_model(name).folder
        if folder.is_relative_to(cache.home() / "models"):
            return folder
    raise DownloadError(
        f"{name} cannot be kept, since {cache.home()} cannot be written to. Pass --out FOLDER, or "
        "set SPARKDEEP_HOME to a folder that can."
    )
