"""Downloaded models, which Scala shares.

    models/ID/      a model folder, whose ID is the hash of its content
    weights/HASH    a hard link to a catalog model's download, for releases with another graph
    sizes/ID        a note of the folder's size in bytes, from when its hashes were last right
    hub/KEY         a note of the ID that a revision on the hub last stood for
    converted/KEY   a note of the ID that a local checkpoint was converted to
    labels/KEY      a note of the ID of an image-text model with some labels

A cached model is used only if its files have the right size or, with `check_hashes`, the right
content. What a read-only cache lacks goes into this process's own folder, in the same layout.
"""

import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sparkdeep.models import disk, store
from sparkdeep.models.catalog import WEIGHTS, CatalogEntry
from sparkdeep.models.hub import Hub
from sparkdeep.models.store import StoredModel


def home() -> Path:
    return Path(os.environ.get("SPARKDEEP_HOME") or Path.home() / ".cache" / "sparkdeep").absolute()


def is_writable(kind: str = "models") -> bool:
    nearest = next(
        path for path in (home() / kind, home(), *home().parents) if os.path.exists(path)
    )
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def catalog_id(entry: CatalogEntry) -> str:
    hashes = {path.name: disk.sha256(path) for path in entry.packaged}
    return store.id_of_hashes(hashes | entry.downloads)


def weight_copies(entry: CatalogEntry, file: str = WEIGHTS) -> list[Path]:
    """The cached files that should hold a catalog model's weights, or another of its downloads."""
    in_folder = f"{catalog_id(entry)}/{file}"
    return _existing("weights", entry.downloads[file]) + _existing("models", in_folder)


def catalog_model(entry: CatalogEntry, check_hashes: bool = False) -> StoredModel:
    def fill(folder: Path) -> None:
        for path in entry.packaged:
            shutil.copyfile(path, folder / path.name)
        for file, sha256 in entry.downloads.items():
            copies, target = weight_copies(entry, file), folder / file
            if whole := next((copy for copy in copies if disk.sha256(copy) == sha256), None):
                disk.link_or_copy(whole, target)
            else:
                hub(entry.name, entry.repository).download(entry.revision, file, sha256, target)
                disk.replace(_writable("weights") / sha256, partial(disk.link_or_copy, target))

    return find(entry.name, catalog_id(entry), check_hashes) or add(entry.name, fill)


def hub(name: str, repository: str) -> Hub:
    return Hub(name, repository, _writable("models"))


def find(name: str, model_id: str, check_hashes: bool) -> StoredModel | None:
    whole = (folder for folder in _existing("models", model_id) if is_whole(folder, check_hashes))
    return next((StoredModel(name, model_id, folder) for folder in whole), None)


def add(name: str, fill: Callable[[Path], object]) -> StoredModel:
    """Cache the model whose files `fill` puts in a new folder."""
    parent = _writable("models")
    disk.sweep(parent)
    with disk.temporary(parent) as staging:
        fresh = store.keep(name, fill, staging)
        folder = disk.publish(parent / fresh.id, fresh.folder.rename)
        if fresh.folder.exists() and not is_whole(folder, check_hashes=True):
            # A damaged copy is mended file by file, since another process may be reading it.
            files = disk.names(fresh.folder)
            for stray in set(disk.names(folder)).difference(files):
                (folder / stray).unlink(missing_ok=True)
            for file in files:
                disk.replace(folder / file, (fresh.folder / file).rename)
    write_note("sizes", fresh.id, _size(folder))
    return StoredModel(name, fresh.id, folder)


def noted(name: str, kind: str, key: str, check_hashes: bool = False) -> StoredModel | None:
    """The model that a note names, if it is whole."""
    model_id = read_note(kind, key)
    return find(name, model_id, check_hashes) if re.fullmatch("[0-9a-f]{64}", model_id) else None


def remembered(name: str, kind: str, key: str, fill: Callable[[Path], object]) -> StoredModel:
    """The model that a note names. If there is none, `fill` makes it."""
    model = noted(name, kind, key) or add(name, fill)
    write_note(kind, key, model.id)
    return model


def is_whole(folder: Path, check_hashes: bool) -> bool:
    """A folder that differs from its noted size, or has none, is hashed. Damage is noted, so that
    the next use finds it even where the size is right."""
    try:
        size = _size(folder)
        if not check_hashes and read_note("sizes", folder.name) == size:
            return True
        whole = store.id_of_folder(folder) == folder.name
    except OSError:
        whole = False
    write_note("sizes", folder.name, size if whole else "damaged")
    return whole


def read_note(kind: str, key: str) -> str:
    return next((file.read_text("ascii", "replace") for file in _existing(kind, key)), "")


def write_note(kind: str, key: str, text: str) -> None:
    if read_note(kind, key) != text:
        disk.replace(_writable(kind) / key, lambda file: file.write_text(text))


def _size(folder: Path) -> str:
    return str(sum((folder / file).stat().st_size for file in disk.names(folder)))


def _writable(kind: str) -> Path:
    return (home() if is_writable(kind) else disk.scratch()) / kind


def _existing(kind: str, name: str) -> list[Path]:
    paths = dict.fromkeys([_writable(kind) / name, home() / kind / name])
    return [path for path in paths if os.path.exists(path)]
