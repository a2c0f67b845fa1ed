"""File operations that leave either the whole result or nothing."""

import hashlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sparkdeep-")


def scratch() -> Path:
    """This process's own folder, which goes when the process does."""
    return Path(_scratch().name)


@contextmanager
def temporary(parent: Path) -> Iterator[Path]:
    """A new name in `parent`. Whatever is left there is removed."""
    path = parent / f".partial-{uuid.uuid4()}"
    try:
        yield path
    finally:
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sweep(parent: Path) -> None:
    """Remove the unfinished files in `parent` that are over a day old."""
    for path in parent.glob(".partial-*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 24 * 3600:
                _remove(path)


def publish(target: Path, write: Callable[[Path], object]) -> Path:
    """Make `target`, unless it exists, by having `write` make it under another name first."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary(target.parent) as partial:
            write(partial)
            try:
                partial.rename(target)
            except OSError:
                if not target.exists():  # If it does, another process was first.
                    raise
    return target


def replace(file: Path, write: Callable[[Path], object]) -> None:
    """Make or overwrite `file`, by having `write` make it under another name first."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with temporary(file.parent) as partial:
        write(partial)
        partial.replace(file)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def names(folder: Path) -> list[str]:
    """The files in `folder`, hidden ones aside, by their relative names with `/` between parts."""
    found = []
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            found += [f"{path.name}/{name}" for name in names(path)]
        else:
            found.append(path.name)
    return sorted(found)
