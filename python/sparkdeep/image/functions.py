"""Decoding and cropping images."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkdeep.backends.driver import choice, files
from sparkdeep.backends.session import session
from sparkdeep.backends.shipping.cropping import crop_function
from sparkdeep.backends.shipping.functions import IMAGE_ERROR, decode_image_function


def decode_image(col: Column | str, backend: str = "auto") -> Column:
    """Spark's image struct: upright, on white, BGR. Null for an image that cannot be read."""
    spark = session()
    function = decode_image_function(max_bytes=2 * files.max_file_bytes(spark))
    return choice.choose(backend, spark, function).call(function, _column(col))


def crop_image(image: Column | str, box: Column | str, backend: str = "auto") -> Column:
    """The part of the upright photo inside `box`, as Spark's image struct.

    `box` is a struct of `left`, `top`, `right` and `bottom` in pixels, as `Detector` gives it. A
    box with nothing of the photo in it gives a null, and so does an image that cannot be read.
    """
    spark = session()
    function = crop_function(max_bytes=2 * files.max_file_bytes(spark))
    return choice.choose(backend, spark, function).call(function, _column(image), _column(box))


def image_error(col: Column | str, backend: str = "auto") -> Column:
    """Why an image cannot be read. Null for one that can."""
    return choice.choose(backend, session(), IMAGE_ERROR).call(IMAGE_ERROR, _column(col))


def _column(col: Column | str) -> Column:
    return F.col(col) if isinstance(col, str) else col
