"""`quantize`: an int8 copy of a model, and how well it agrees with the original."""

import os
import random
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.sql import types as T

from sparkdeep.authoring import int8
from sparkdeep.authoring.prepare import prepare
from sparkdeep.backends.driver.models import Model, resolve
from sparkdeep.backends.session import session
from sparkdeep.errors import InputError, ModelError
from sparkdeep.models import disk, store
from sparkdeep.models.description import BARE, DESCRIPTION
from sparkdeep.models.store import StoredModel
from sparkdeep.predictors import Predictor
from sparkdeep.runtime.onnx_model import recording
from sparkdeep.runtime.signature import signature_of

_CALIBRATION_ROWS = {"image": 64, "text": 0, "tensor": 256}
_HELD_OUT_ROWS = 256
_MIN_ROWS = 4


@dataclass(frozen=True)
class Quantized(os.PathLike[str]):
    """The new folder, which serves as `model`, and how it did on inputs that were held out.

    `agreement` is the share of them that keep their best class, if the model has classes.
    `similarity` is the mean cosine between the features or outputs, before and after.
    """

    folder: Path
    calibrated: int
    held_out: int
    agreement: float | None
    similarity: float

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        classes = "" if self.agreement is None else f"{self.agreement:.1%} keep their class, and "
        return (
            f"Wrote {self.folder}. Of {self.held_out} held-out inputs, {classes}the mean cosine "
            f"with the original is {self.similarity:.4f}."
        )


def quantize(model: Model, samples: Any, out: str | os.PathLike[str]) -> Quantized:
    """Write an int8 model folder, calibrated on a DataFrame, folder or list of typical inputs."""
    out, stored = Path(out).expanduser(), resolve(model)
    if out.exists() and not (out.is_dir() and not disk.names(out)):
        raise ModelError(f"{out} already holds other files. Name a new folder.")
    if stored.describe().objects or stored.describe().text:
        raise ModelError(f"quantize takes no detector or model of two towers, as {stored.name} is.")
    kind = stored.describe().input
    if kind == "pair" or stored.describe().spans:
        raise ModelError(f"quantize takes no tagger or model of pairs, as {stored.name} is.")
    items = _draw(samples, stored, _CALIBRATION_ROWS[kind] + _HELD_OUT_ROWS)
    pairs = [pair for pair in zip(items, _answers(stored, items), strict=True) if pair[1]]
    if len(pairs) < _MIN_ROWS:
        raise InputError(f"quantize needs {_MIN_ROWS} readable samples, but got {len(pairs)}.")
    count = min(_CALIBRATION_ROWS[kind], len(pairs) // 2)
    with recording() as feeds:
        _answers(_dense(stored), [item for item, _ in pairs[:count]], 1 if kind == "image" else 16)
    result = prepare(store.keep(stored.name, partial(int8.write, stored, feeds or None)))

    before = [answer for _, answer in pairs[count:]]
    after = _answers(result, [item for item, _ in pairs[count:]])
    same = [a[0] == b[0] for a, b in zip(before, after, strict=True) if a[0] is not None]
    cosines = [_cosine(a[1], b[1]) for a, b in zip(before, after, strict=True)]
    agreement = float(np.mean(same)) if same else None
    return Quantized(
        store.write(result, out), count, len(after), agreement, float(np.mean(cosines))
    )


def _dense(model: StoredModel) -> StoredModel:
    """The model without its graph for sparse rows."""

    def fill(folder: Path) -> None:
        store.link_files(model, folder, but=(DESCRIPTION,))
        (folder / DESCRIPTION).write_text(BARE)

    return store.keep(model.name, fill) if model.describe().sparse_inputs else model


def _answers(model: StoredModel, items: list[Any], batch_size: int | None = None) -> list[Any]:
    """For each item None, or its best class, if any, and a vector to compare."""
    description = model.describe()
    names: list[str] = [name for name in ("scores", "features") if getattr(description, name)]
    if description.input == "tensor":
        names = [spec.name for spec in signature_of(model).outputs if spec.is_floating][:1]
    rows = Predictor(model, names, batch_size=batch_size, backend="python").predict(items)
    scored = bool(description.scores) or description.input == "tensor"

    def answer(row: Any) -> tuple[int | None, Any]:
        first = np.ravel(row[0])
        return int(first.argmax()) if scored and len(first) > 1 else None, np.ravel(row[-1])

    return [row and answer(row) for row in rows]


def _cosine(first: Any, second: Any) -> float:
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / lengths if lengths else np.array_equal(first, second))


def _draw(samples: Any, model: StoredModel, count: int) -> list[Any]:
    """At most `count` of the samples, at random but the same each time."""
    kind, shuffle = model.describe().input, random.Random(0)

    def some(items: Iterable[Any]) -> list[Any]:
        items = list(items)
        return shuffle.sample(items, min(count, len(items)))

    if isinstance(samples, str | os.PathLike):
        folder = Path(samples).expanduser()
        if kind == "tensor" or any(folder.glob("*.parquet")):
            return _draw(session().read.parquet(os.fspath(samples)), model, count)
        if not folder.is_dir():
            raise InputError(f"There is no folder {samples}. For a URI, pass a DataFrame.")
        files = [folder / name for name in some(disk.names(folder))]
        return list(map(Path.read_bytes if kind == "image" else _read_text, files))
    if not hasattr(samples, "sparkSession"):
        return some(samples)
    rows = samples.select(*_columns(samples, model))
    share = min(1.0, 1.2 * count / max(rows.count(), 1))
    drawn = rows.sample(False, share, 0).toLocalIterator()
    return some(row if kind == "tensor" else row[0] for row in drawn)


def _read_text(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # UTF-16 with no mark at its start is valid UTF-8.
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8, or move it elsewhere.")
    return text


def _columns(samples: Any, model: StoredModel) -> list[str]:
    kind = model.describe().input
    if kind == "tensor":
        names = [spec.name for spec in signature_of(model).inputs]
        found = names if set(names) <= set(samples.columns) else samples.columns
    else:
        names = [kind]
        types = T.StringType if kind == "text" else T.BinaryType | T.StructType
        found = [field.name for field in samples.schema if isinstance(field.dataType, types)]
        found = [name for name in found if name in (kind, "content")] or found
    if len(found) != len(names):
        raise InputError(f"samples must have one column for each input: {', '.join(names)}.")
    return [f"`{name.replace('`', '``')}`" for name in found]
