"""Keeps a model's files in a folder that is named by their content."""

import filecmp
import hashlib
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sparkdeep.errors import ModelError
from sparkdeep.models import disk
from sparkdeep.models.catalog import list_models
from sparkdeep.models.description import GRAPH, TEXT_GRAPH, Description, read_description
from sparkdeep.models.gather import gather


@dataclass(frozen=True)
class StoredModel:
    """A model as files that never change, in a folder named by `id`, the hash of their content."""

    name: str
    id: str
    folder: Path
    graph: str = GRAPH

    def describe(self) -> Description:
        whole = read_description(self.folder, self.name)
        own: Description = whole.text if self.graph == TEXT_GRAPH else whole
        return own

    def text_tower(self) -> "StoredModel":
        """Of a model of both images and text, the part that is a text model."""
        return replace(self, graph=TEXT_GRAPH)


def local_model(name: str, path: Path) -> StoredModel:
    """A private copy of a user's folder or graph, so that later changes change no predictor."""
    if not name or not path.exists():
        known = ", ".join(entry.name for entry in list_models())
        is_repository = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)", name, re.ASCII)
        raise ModelError(
            f"There is no model '{name}'. "
            + (f"For the one on Hugging Face, write hf://{name}. " if is_repository else "")
            + f"Name a model folder, an .onnx file, or one of: {known}."
        )
    is_folder = path.is_dir()
    graph = path / GRAPH if is_folder else path
    if not graph.exists():
        raise ModelError(
            f"{name} is not a model folder: it has no {GRAPH}. For a model of another framework, "
            "run `sparkdeep convert`."
        )

    def beside(file: str, target: Path) -> bool:
        exists = (graph.parent / file).exists()
        if exists and not is_folder:
            _copy_inside(name, graph.parent, file, target)
        return exists

    def fill(copy: Path) -> None:
        if is_folder:
            for file in disk.names(path):
                _copy_inside(name, path, file, copy / file)
        else:
            shutil.copyfile(graph, copy / GRAPH)
        gather(name, GRAPH, is_folder, beside, copy)

    return keep(name, fill)


def keep(name: str, fill: Callable[[Path], object], parent: Path | None = None) -> StoredModel:
    """The model whose files `fill` puts in a new folder, by default in this process's own."""
    parent = parent or disk.scratch()
    with disk.temporary(parent) as folder:
        folder.mkdir(parents=True)
        fill(folder)
        model_id = id_of_folder(folder)
        return StoredModel(name, model_id, disk.publish(parent / model_id, folder.rename))


def link_files(model: StoredModel, folder: Path, but: tuple[str, ...] = ()) -> None:
    """Put a model's files in `folder`. They may share its bytes, so none may be written to."""
    for file in disk.names(model.folder):
        if file not in but:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            disk.link_or_copy(model.folder / file, folder / file)


def write(model: StoredModel, out: Path) -> Path:
    """Write a self-contained copy of a model to `out`, which must be new, empty or that copy."""
    files = disk.names(model.folder)

    def same(file: str) -> bool:
        return file in files and filecmp.cmp(model.folder / file, out / file, shallow=False)

    if out.exists() and not (out.is_dir() and all(map(same, disk.names(out)))):
        raise ModelError(f"{out} already holds other files. Name a new folder.")
    # The graph goes last: a folder without one is never taken for a model.
    for file in sorted(files, key=lambda file: file == GRAPH):
        disk.publish(out / file, partial(shutil.copyfile, model.folder / file))
    return out


def _copy_inside(name: str, folder: Path, file: str, target: Path) -> None:
    source = folder / file
    if not source.is_file() or not source.resolve().is_relative_to(folder.resolve()):
        raise ModelError(
            f"'{file}' in {name} is not a file inside that folder. Copy the folder with `cp -rL`."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def id_of_folder(folder: Path) -> str:
    return id_of_hashes({file: disk.sha256(folder / file) for file in disk.names(folder)})


def id_of_hashes(hashes: dict[str, str]) -> str:
    lines = (f"{digest}  {file}\n" for file, digest in sorted(hashes.items()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()
