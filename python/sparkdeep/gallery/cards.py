"""What a gallery shows of a row. Labels, boxes and errors are found by their types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyspark.sql import Column, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdeep.decoders.objects import SIDES
from sparkdeep.encoders.image import IMAGE
from sparkdeep.gallery import thumbnails
from sparkdeep.gallery.thumbnails import Thumbnail
from sparkdeep.reading.file_reader import shown


class Outline(NamedTuple):
    """An object, with its box in the photo's pixels."""

    label: str
    probability: float | None
    sides: tuple[float, ...]


@dataclass(frozen=True)
class Card:
    """A row that has no photo has its `text` in the picture's place."""

    path: str
    picture: Thumbnail | None
    text: str
    problem: str | None
    bars: tuple[tuple[str, float | None], ...]
    outlines: tuple[Outline, ...]
    notes: tuple[tuple[str, str], ...]


class Subject:
    """The columns of a card. Its picture is the first of images, or else the file at `path`.

    Only small values come to the driver, since a few dozen whole photos would fill its heap.
    """

    def __init__(
        self, spark: SparkSession, columns: Sequence[Column], schema: T.StructType, rows: int
    ) -> None:
        self._spark = spark
        fields = list(zip(schema, columns, strict=True))
        images = [(field, column) for field, column in fields if _is_image(field.dataType)][:1]
        self._has_path = any(
            field.name == "path" and isinstance(field.dataType, T.StringType) for field in schema
        )
        self._has_image = bool(images)
        self.has_photos = self._has_image or self._has_path
        # Beside a crop, a row's one box is where that came from.
        self._may_be_crop = any(_is_pixels(field.dataType) for field, _ in images)
        values = [
            each for f, column in fields for each in _small_values(f.name, column, f.dataType)
        ]
        self._names = [name for name, _ in values]
        small = [thumbnails.column(spark, column, rows) for _, column in images] or [F.lit(0)]
        numbered = enumerate([*(value for _, value in values), *small])
        self.column = F.struct(*(value.alias(f"c{place}") for place, value in numbered))

    def cards(self, rows: Sequence[Row]) -> list[Card]:
        """Of values of `column`."""
        named = [list(zip(self._names, row[:-1], strict=True)) for row in rows]
        pictures: Sequence[Thumbnail | None] = [None] * len(rows)
        if self._has_image:
            pictures = [thumbnails.finished(row[-1]) for row in rows]
        elif self._has_path:
            paths = [row[self._names.index("path")] for row in rows]
            distinct = list(dict.fromkeys(paths))
            found = dict(zip(distinct, thumbnails.of_paths(self._spark, distinct), strict=True))
            pictures = [found[path] for path in paths]
        return list(map(self._card, named, pictures))

    def _card(self, values: list[tuple[str, Any]], picture: Thumbnail | None) -> Card:
        problem = picture.problem if picture else None
        path, bars, outlines, notes = "", [], [], []
        for name, value in values:
            first = value[0] if isinstance(value, list) and value else None
            if value is None:
                continue
            if name == "path":
                path = path or shown(str(value))  # A page is shared, and a URL can be signed.
            elif name == "error" or (problem and value == problem):
                problem = str(value)
            elif isinstance(first, Row) and "box" in first:
                outlines += [_outline(item.asDict()) for item in value if item]
            elif isinstance(first, Row) and "probability" in first:
                for item in map(Row.asDict, value[:5]):
                    label = item.get("label", item.get("description"))
                    bars.append((str(label), item["probability"]))
            elif name == "box" and isinstance(value, Row) and not self._may_be_crop:
                outlines.append(_outline(dict(values)))
            elif name == "probability" and hasattr(value, "toArray"):
                best = (-value.toArray()).argsort(kind="stable")[:3]
                bars += [(f"class {index}", float(value[int(index)])) for index in best]
            elif isinstance(value, str | int | float):
                notes.append((name, f"{value:.4g}" if isinstance(value, float) else str(value)))
        texts = (value for _, value in values if isinstance(value, str) and not picture)
        text = max(texts, key=len, default="")
        notes = [note for note in notes if not text or note[1] != text]
        whole = tuple(each for each in outlines if each.sides)
        return Card(path, picture, text, problem, tuple(bars), whole, tuple(notes))


def _outline(fields: dict[str, Any]) -> Outline:
    box = fields["box"].asDict() if isinstance(fields["box"], Row) else {}
    is_whole = all(box.get(side) is not None for side in SIDES)
    sides = tuple(float(box[side]) for side in SIDES) if is_whole else ()
    chance = fields.get("probability")
    return Outline(
        str(fields.get("label") or ""), chance if isinstance(chance, float) else None, sides
    )


def _is_image(kind: T.DataType) -> bool:
    return not IMAGE.refusal(kind.simpleString()) and not isinstance(kind, T.NullType)


def _is_pixels(kind: T.DataType) -> bool:
    return isinstance(kind, T.StructType) and "nChannels" in kind.names


def _small_values(name: str, value: Column, kind: T.DataType) -> Iterator[tuple[str, Column]]:
    """What a card may show of a column, by name. A predictor's struct gives each of its fields."""
    if not isinstance(kind, T.StructType):
        if "binary" not in kind.simpleString():
            yield name, value
    elif _is_pixels(kind):
        if "origin" in kind.names:
            yield "path", value["origin"]
    elif set(kind.names) == set(SIDES):
        yield "box", value
    else:
        for field in kind:
            yield from _small_values(field.name, value[field.name], field.dataType)
