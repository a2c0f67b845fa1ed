"""The gallery's pictures. Executors shrink them, and the driver gives them their final size."""

import io
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql.types import BinaryType

from sparkdeep.backends.driver import choice
from sparkdeep.backends.shipping.functions import PlainRowFunction
from sparkdeep.encoders.image import IMAGE, as_image
from sparkdeep.runtime import unread_file

_SIZE = (400, 300)

# Files that only Pillow can read, such as AVIF, come from the JVM whole, up to this much at once.
_WHOLE_FILES_BYTES = 128 << 20


def column(spark: SparkSession, image: Column, rows: int) -> Column:
    """For each image, bytes that `jpeg` takes, and that the driver can hold `rows` of."""
    whole_bytes = _WHOLE_FILES_BYTES // max(rows, 16)
    options = {"width": _SIZE[0], "height": _SIZE[1], "max_whole_bytes": whole_bytes}
    function = PlainRowFunction("thumbnail", (IMAGE,), BinaryType(), _jpeg_or_notice, options)
    return choice.choose("auto", spark, function).call(function, image)


def jpeg(value: Any) -> tuple[bytes | None, str | None]:
    """A small JPEG of a row's image, or why there is none."""
    from sparkdeep.runtime.decode import UnreadableImage, decode

    if value is None:
        return None, "there is no image"
    try:
        image = decode(as_image(value)).copy()
    except UnreadableImage as error:
        return None, str(error)
    image.thumbnail(_SIZE)
    image.info.clear()  # A photo's metadata can say where it was taken.
    out = io.BytesIO()
    image.save(out, "JPEG", quality=80)
    return out.getvalue(), None


def _jpeg_or_notice(value: Any) -> bytes:
    picture, problem = jpeg(value)
    return picture or unread_file.notice(str(problem))
