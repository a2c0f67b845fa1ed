"""Photos with their labels, as one self-contained page."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame, Row

from sparkdeep.gallery.page import Card, Gallery, thumbnail
from sparkdeep.image.functions import read_file

MAX_ROWS = 500
_FILES_AT_ONCE = 16


def show(df: DataFrame, limit: int = 24) -> Gallery:
    """The first rows of `df` as a gallery, which a notebook displays and `.save(path)` writes.

    The picture is the first binary or image struct column, or else the file at `path`. Labels and
    errors from predictors and stages are found by their types; other short values are listed.
    """
    if not 1 <= limit <= MAX_ROWS:
        raise ValueError(f"limit must be from 1 to {MAX_ROWS}, not {limit}.")
    if df.isStreaming:
        raise ValueError("A stream cannot be shown. Show the table that it writes.")
    types = dict(df.dtypes)
    picture = next((n for n, t in types.items() if t == "binary" or "nChannels:int" in t), None)
    if picture is None and types.get("path") != "string":
        raise ValueError("show needs a column of image bytes or image structs, or one named path.")
    rows = df.take(limit + 1)
    shown = rows[:limit]
    images = (row[picture] for row in shown) if picture else _read(df, [row.path for row in shown])
    return Gallery(tuple(map(_card, shown, images)), more=len(rows) > limit)


def _read(df: DataFrame, paths: list[str]) -> Iterator[Any]:
    for start in range(0, len(paths), _FILES_AT_ONCE):
        chunk = [(path,) for path in paths[start : start + _FILES_AT_ONCE]]
        files = df.sparkSession.createDataFrame(chunk, "path string").select(read_file("path"))
        yield from (row[0] for row in files.collect())


def _fields(row: Row) -> Iterator[tuple[str, Any]]:
    """The row's values, with those of a predictor's struct among them."""
    for name, value in row.asDict().items():
        if isinstance(value, Row) and "nChannels" in value.__fields__:
            yield "path", value.asDict().get("origin")
        elif isinstance(value, Row):
            yield from _fields(value)
        else:
            yield name, value


def _card(row: Row, image: Any) -> Card:
    picture, problem = thumbnail(image)
    path, bars, notes = "", [], []
    for name, value in _fields(row):
        if value is None:
            continue
        if name == "path":
            path = path or str(value)
        elif name == "error" or (problem and value == problem):
            problem = str(value)
        elif (
            isinstance(value, list)
            and value
            and "probability" in getattr(value[0], "__fields__", ())
        ):
            for item in map(Row.asDict, value[:5]):
                bars.append((str(item.get("label", item.get("description"))), item["probability"]))
        elif name == "probability" and hasattr(value, "toArray"):
            best = (-value.toArray()).argsort(kind="stable")[:3]
            bars += [(f"class {index}", float(value[int(index)])) for index in best]
        elif isinstance(value, str | int | float):
            notes.append((name, f"{value:.4g}" if isinstance(value, float) else str(value)))
    return Card(path, picture, problem, tuple(bars), tuple(notes))
