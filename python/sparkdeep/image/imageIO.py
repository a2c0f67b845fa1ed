"""sparkdl's image helpers. Arrays are height x width x channels, and BGR, as Spark's pixels are."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pyspark.sql import DataFrame, Row
from pyspark.sql import types as T

from sparkdeep.backends.session import prepare_workers
from sparkdeep.backends.shipping.functions import IMAGE_STRUCT
from sparkdeep.image.files import Location, read_images
from sparkdeep.runtime import unread_file
from sparkdeep.runtime.decode import decode

# OpenCV's codes for element types. Each channel after the first adds 8.
_DEPTHS = {"uint8": 0, "float32": 5}


def PIL_decode(raw_bytes: bytes) -> NDArray[np.uint8]:
    """A file's pixels, as `sparkdeep.decode_image` gives them."""
    return np.asarray(decode(bytes(raw_bytes)))[..., ::-1]


def imageArrayToStruct(imgArray: NDArray[Any], origin: str = "") -> Row:
    array = np.atleast_3d(imgArray[0] if imgArray.ndim == 4 and len(imgArray) == 1 else imgArray)
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.dtype.name not in _DEPTHS:
        raise ValueError(
            "An image array is uint8 or float32, height x width x 1, 3 or 4 channels, "
            f"not {imgArray.dtype} {imgArray.shape}."
        )
    height, width, channels = array.shape
    mode = _DEPTHS[array.dtype.name] + 8 * (channels - 1)
    return _struct(origin, height, width, channels, mode, array.tobytes())


def imageStructToArray(imageRow: Row) -> NDArray[Any]:
    if imageRow.height < 0:
        raise ValueError(f"{imageRow.origin or 'This image'} was not decoded.")
    element = {depth: name for name, depth in _DEPTHS.items()}[imageRow.mode % 8]
    shape = imageRow.height, imageRow.width, imageRow.nChannels
    return np.frombuffer(imageRow.data, element).reshape(shape).copy()


def imageStructToPIL(imageRow: Row) -> Image.Image:
    array = imageStructToArray(imageRow)
    if array.dtype != np.uint8:
        raise ValueError(f"Only a uint8 image converts to PIL, not {array.dtype}.")
    channels = array.shape[2]
    return Image.fromarray(array[..., 0] if channels == 1 else array[..., [2, 1, 0, 3][:channels]])


def readImagesWithCustomFn(
    path: Location,
    decode_f: Callable[[bytes], NDArray[Any] | None],
    numPartition: int | None = None,
) -> DataFrame:
    """One column, `image`, from `decode_f`. Where that raises or gives None, the height is -1."""
    files = read_images(path, recursive=False)
    prepare_workers()
    schema = T.StructType().add("image", IMAGE_STRUCT)

    def one(origin: str, data: bytes | None) -> Row:
        try:
            if data is None:
                raise ValueError("the file was not read")
            if reason := unread_file.reason(data):
                raise ValueError(reason)
            array = decode_f(data)
        except Exception as error:
            logging.getLogger("sparkdeep").warning("Could not decode %s: %r", origin, error)
            array = None
        failed = _struct(origin, -1, -1, -1, -1, b"")
        return failed if array is None else imageArrayToStruct(np.asarray(array), origin)

    # Each Arrow batch holds one image. A plain UDF would send a hundred decoded photos at once.
    def each(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa
        from pyspark.sql.pandas.types import to_arrow_schema

        arrow_schema = to_arrow_schema(schema)
        for batch in batches:
            for origin, data in zip(*batch.columns, strict=True):
                image = one(origin.as_py(), data.as_py()).asDict()
                yield pa.RecordBatch.from_pylist([{"image": image}], arrow_schema)

    if numPartition:
        files = files.repartition(numPartition)
    return files.select("path", "content").mapInArrow(each, schema)


def _struct(*values: Any) -> Row:
    return Row(**dict(zip(IMAGE_STRUCT.names, values, strict=True)))
