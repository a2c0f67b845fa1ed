"""The gallery's pictures. Executors shrink them, and the driver gives them their final size."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pyspark.sql import Column, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdeep.backends.driver import choice
from sparkdeep.backends.shipping.functions import PlainRowFunction
from sparkdeep.encoders.image import IMAGE, as_image
from sparkdeep.image.files import try_read_file
from sparkdeep.runtime import unread_file

_FILES_AT_ONCE = 16
_SHRUNK = T.StructType().add("file", "binary").add("width", "integer").add("height", "integer")
_SIZE = (400, 300)

# Files that only Pillow can read, such as AVIF, come from the JVM whole, up to this much at once.
_WHOLE_FILES_BYTES = 128 << 20


class Thumbnail(NamedTuple):
    """A small JPEG and the upright photo's own size, or why there is none."""

    jpeg: bytes | None = None
    width: int = 0
    height: int = 0
    problem: str | None = None


def column(spark: SparkSession, image: Column, rows: int) -> Column:
    """For each image, a value that `finished` takes, and that the driver can hold `rows` of."""
    whole_bytes = _WHOLE_FILES_BYTES // max(rows, 16)
    options = {"width": _SIZE[0], "height": _SIZE[1], "max_whole_bytes": whole_bytes}
    function = PlainRowFunction("thumbnail", (IMAGE,), _SHRUNK, _shrunk, options)
    return choice.choose("auto", spark, function).call(function, image)


def finished(shrunk: Row | None) -> Thumbnail:
    if shrunk is None:
        return Thumbnail(problem="there is no image")
    small = _of_image(shrunk.file)
    return small._replace(width=shrunk.width, height=shrunk.height) if shrunk.width else small


def of_paths(spark: SparkSession, paths: Sequence[str | None]) -> Iterator[Thumbnail]:
    file = try_read_file("path")
    notice = F.concat(F.lit(unread_file.PREFIX), file.error.cast("binary"))
    small = column(spark, F.coalesce(file.content, notice), _FILES_AT_ONCE)
    for start in range(0, len(paths), _FILES_AT_ONCE):
        chunk = [(path,) for path in paths[start : start + _FILES_AT_ONCE]]
        rows = spark.createDataFrame(chunk, "path string").select(small).collect()
        yield from (finished(row[0]) for row in rows)


def _of_image(value: Any) -> Thumbnail:
    from sparkdeep.runtime.decode import UnreadableImage, decode

    try:
        image = decode(as_image(value)).copy()
    except UnreadableImage as error:
        return Thumbnail(problem=str(error))
    size, out = image.size, io.BytesIO()
    image.thumbnail(_SIZE)
    image.info.clear()  # A photo's metadata can say where it was taken.
    image.save(out, "JPEG", quality=80)
    return Thumbnail(out.getvalue(), *size)


def _shrunk(value: Any) -> dict[str, Any]:
    jpeg, width, height, problem = _of_image(value)
    return {"file": jpeg or unread_file.notice(str(problem)), "width": width, "height": height}
