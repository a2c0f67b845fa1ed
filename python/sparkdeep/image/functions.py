"""Decoding images."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkdeep.backends.driver import choice, files
from sparkdeep.backends.session import session
from sparkdeep.backends.shipping.functions import IMAGE_ERROR, decode_image_function


def decode_image(col: Column | str, backend: str = "auto") -> Column:
    """Spark's image struct: upright, on white, BGR. Null for an image that cannot be read."""
    spark = session()
    function = decode_image_function(max_bytes=2 * files.max_file_bytes(spark))
    return choice.choose(backend, spark, function).call(function, _column(col))


def image_error(col: Column | str, backend: str = "auto") -> Column:
    """Why an image cannot be read. Null for one that can."""
    return choice.choose(backend, session(), IMAGE_ERROR).call(IMAGE_ERROR, _column(col))


def _column(col: Column | str) -> Column:
    return F.col(col) if isinstance(col, str) else col
