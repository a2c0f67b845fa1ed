"""Turns a model's name into files. The cache has the same layout as Scala's, and is shared."""

import filecmp
import hashlib
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sparkdeep.errors import ModelError
from sparkdeep.models import disk, hub
from sparkdeep.models.catalog import DATA, WEIGHTS, CatalogEntry, list_models
from sparkdeep.models.description import DESCRIPTION, GRAPH, Description, read_description


@dataclass(frozen=True)
class StoredModel:
    """A model as files that never change, in a folder named by `id`, the hash of their content."""

    name: str
    id: str
    folder: Path

    def describe(self) -> Description:
        return read_description(self.folder, self.name)


def home() -> Path:
    return Path(os.environ.get("SPARKDEEP_HOME") or Path.home() / ".cache" / "sparkdeep").absolute()


def weights_path(entry: CatalogEntry) -> Path:
    return home() / "weights" / entry.sha256


def catalog_model(entry: CatalogEntry) -> StoredModel:
    packaged = [DATA / entry.name / file for file in (GRAPH, DESCRIPTION)]
    hashes = {path.name: disk.sha256(path) for path in packaged}
    content_id = _content_id(hashes | {WEIGHTS: entry.sha256})

    def assemble(folder: Path) -> None:
        weights = disk.publish(weights_path(entry), partial(hub.download, entry))
        folder.mkdir()
        for path in packaged:
            shutil.copyfile(path, folder / path.name)
        disk.link_or_copy(weights, folder / WEIGHTS)

    return StoredModel(
        entry.name, content_id, disk.publish(home() / "models" / content_id, assemble)
    )


def folder_model(name: str, folder: Path) -> StoredModel:
    """A private copy of a user's folder, so that later changes to it change no predictor."""
    _check(name, folder)
    with disk.temporary(disk.scratch()) as copy:
        hashes = {}
        for file in disk.names(folder):
            source = folder / file
            if not source.is_file() or not source.resolve().is_relative_to(folder.resolve()):
                raise ModelError(
                    f"'{file}' in {name} is not a file inside that folder. "
                    "Copy the folder with `cp -rL`."
                )
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            hashes[file] = disk.sha256(shutil.copyfile(source, copy / file))
        content_id = _content_id(hashes)
        return StoredModel(name, content_id, disk.publish(disk.scratch() / content_id, copy.rename))


def write(model: StoredModel, out: Path) -> Path:
    """Write a self-contained copy of a model to `out`, which must be new, empty or that copy."""
    files = disk.names(model.folder)

    def same(file: str) -> bool:
        return file in files and filecmp.cmp(model.folder / file, out / file, shallow=False)

    if out.exists() and not (out.is_dir() and all(map(same, disk.names(out)))):
        raise ModelError(f"{out} already holds other files. Name a new folder.")
    # The description goes last: a folder without one is never taken for a model.
    for file in sorted(files, key=lambda file: file == DESCRIPTION):
        disk.publish(out / file, partial(shutil.copyfile, model.folder / file))
    return out


def _check(name: str, folder: Path) -> None:
    if not name or not folder.exists():
        known = ", ".join(entry.name for entry in list_models())
        raise ModelError(f"There is no model '{name}'. Name a model folder, or one of: {known}.")
    if not all((folder / file).is_file() for file in (GRAPH, DESCRIPTION)):
        raise ModelError(
            f"{name} is not a model folder. One holds {GRAPH} and a {DESCRIPTION} that gives the "
            "input size, resize rule, mean and std, which are never guessed. "
            "`sparkdeep fetch ResNet18 --out FOLDER` writes an example."
        )
    read_description(folder, name)


def _content_id(hashes: dict[str, str]) -> str:
    lines = (f"{digest}  {file}\n" for file, digest in sorted(hashes.items()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()
