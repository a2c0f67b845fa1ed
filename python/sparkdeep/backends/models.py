"""Finds the model that a string names: in the catalog, on local disk, or through Hadoop."""

import os
import re
from pathlib import Path

from sparkdeep.backends.session import active_session, is_connect
from sparkdeep.errors import ModelError
from sparkdeep.models import disk, store
from sparkdeep.models.catalog import CatalogEntry, list_models

Model = str | os.PathLike[str] | CatalogEntry


def resolve(model: Model) -> store.StoredModel:
    if isinstance(model, CatalogEntry):
        return store.catalog_model(model)
    if isinstance(model, str) and (entries := list_models(name=model)):
        return store.catalog_model(entries[0])
    name = os.fspath(model)
    if not re.match(r"[A-Za-z][\w+.-]+:/", name):
        return store.folder_model(name, Path(name).expanduser())
    spark = active_session()
    if spark is None or is_connect(spark):
        raise ModelError(f"Reading {name} needs a classic SparkSession. Or name a local copy.")

    from sparkdeep.backends.jvm import copy_from_hadoop

    with disk.temporary(disk.scratch()) as copy:
        copy_from_hadoop(spark, name, copy)
        return store.folder_model(name, copy)


def fetch(model: Model, out: str | os.PathLike[str] | None = None) -> Path:
    """Fill the cache with a model or, given `out`, write it there. Gives the model's folder.

    The cache is `SPARKDEEP_HOME`, by default `~/.cache/sparkdeep`. A written folder is
    self-contained, for a cluster with no internet.
    """
    stored = resolve(model)
    return stored.folder if out is None else store.write(stored, Path(out).expanduser())
