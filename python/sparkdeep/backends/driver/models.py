"""Finds the model that a string names: in the catalog, on the hub, on disk, or through Hadoop."""

import logging
import os
import re
from functools import partial
from pathlib import Path

from sparkdeep.backends.driver.server_path import stored_path
from sparkdeep.errors import DownloadError, ModelError
from sparkdeep.models import cache, disk, store
from sparkdeep.models.catalog import CatalogEntry, list_models
from sparkdeep.models.description import GRAPH
from sparkdeep.models.gather import gather
from sparkdeep.models.hub_models import HubModel, split_name

Model = str | os.PathLike[str] | CatalogEntry
_TRAINING_FILES = re.compile(r"checkpoint-\d+/|runs/|optimizer\.")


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


def resolve_described(model: Model | store.StoredModel) -> store.StoredModel:
    """For a predictor of images or text. A repository's own graph would take only tensors, so its
    PyTorch weights are converted, if it has any."""
    stored = resolve(model)
    name = model if isinstance(model, str) else ""
    if stored.describe().input != "tensor" or not name.startswith("hf://") or split_name(name)[2]:
        return stored
    try:
        return HubModel(name, convert=_convert, skips_graphs=True).resolve()
    except ModelError as error:
        raise ModelError(
            f"{name} has a graph of tensors, which only Predictor runs. {error}"
        ) from error


def _convert(source: str, folder: Path) -> None:
    from sparkdeep.authoring.convert import convert

    logging.getLogger("sparkdeep").warning("Converting %s. This is done once.", source)
    convert(source, folder)


def _converted(name: str, checkpoint: Path) -> store.StoredModel:
    """Of a folder that a Hugging Face library saved. It is converted again if its files change."""
    files = [file for file in disk.names(checkpoint) if not _TRAINING_FILES.match(file)]
    key = store.id_of_hashes({file: disk.sha256(checkpoint / file) for file in files})
    return cache.remembered(name, "converted", key, partial(_convert, str(checkpoint)))


def own_model(name: str, check_hashes: bool = False) -> store.StoredModel:
    """A model that is not the catalog's, as it is stored."""
    if name.startswith("hf://"):
        return HubModel(name, check_hashes, _convert).resolve()
    if not re.match(r"[A-Za-z][\w+.-]+:/", name):
        return _local(name, Path(name).expanduser())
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
        return _local(name, copy)


def _local(name: str, path: Path) -> store.StoredModel:
    is_checkpoint = any((path / file).is_file() for file in ("config.json", "modules.json"))
    if name and is_checkpoint and not (path / GRAPH).exists():
        return _converted(name, path)
    return store.local_model(name, path)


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
