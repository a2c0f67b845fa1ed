"""Finds the model that a string names: in the catalog, on local disk, or through Hadoop."""

import os
import re
from pathlib import Path

from sparkdeep.backends.hadoop import HadoopPath
from sparkdeep.errors import ModelError
from sparkdeep.models import disk, store
from sparkdeep.models.catalog import CatalogEntry, list_models

Model = str | os.PathLike[str] | CatalogEntry


def resolve(model: Model | store.StoredModel) -> store.StoredModel:
    if isinstance(model, store.StoredModel):
        return model
    if isinstance(model, CatalogEntry):
        return store.catalog_model(model)
    if isinstance(model, str) and (entries := list_models(name=model)):
        return store.catalog_model(entries[0])
    name = os.fspath(model)
    if not re.match(r"[A-Za-z][\w+.-]+:/", name):
        return store.folder_model(name, Path(name).expanduser())
    source = HadoopPath(name)
    if not source.exists():
        raise ModelError(f"There is no model folder at {name}.")
    with disk.temporary(disk.scratch()) as copy:
        source.download(copy)
        return store.folder_model(name, copy)


def fetch(model: Model, out: str | os.PathLike[str] | None = None) -> Path:
    """Fill the cache with a model or, given `out`, write it there. Gives the model's folder.

    The cache is `SPARKDEEP_HOME`, by default `~/.cache/sparkdeep`. A written folder is
    self-contained, for a cluster with no internet.
    """
    stored = resolve(model)
    return stored.folder if out is None else store.write(stored, Path(out).expanduser())
