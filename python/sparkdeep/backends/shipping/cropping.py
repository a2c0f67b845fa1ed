"""`crop_image`, for Python workers."""

import math
from typing import TYPE_CHECKING, Any

from sparkdeep.backends.shipping.functions import IMAGE_STRUCT, PlainRowFunction, as_struct
from sparkdeep.decoders.objects import SIDES
from sparkdeep.encoders.encoder import Argument
from sparkdeep.encoders.image import IMAGE, as_image
from sparkdeep.runtime.row_log import log_unreadable

if TYPE_CHECKING:
    from PIL.Image import Image

_NUMBER = "(?:tinyint|smallint|int|bigint|float|double|decimal\\(\\d+,\\d+\\))"
_BOX = Argument(
    "void|struct" + "".join(f"(?=<(?:[^<]*,)?{side}:{_NUMBER}[,>])" for side in SIDES) + "<.*>",
    "A box is a struct of the numbers left, top, right and bottom",
    dict,
)


def crop_function(max_bytes: int) -> PlainRowFunction:
    return PlainRowFunction("crop_image", (IMAGE, _BOX), IMAGE_STRUCT, _Cropper(max_bytes))


class _Cropper:
    """It keeps the last photo, since `explode` gives a photo's boxes one after another."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._last: tuple[Any, Image] | None = None

    def __call__(self, value: Any, box: dict[str, Any]) -> dict[str, Any] | None:
        from sparkdeep.runtime.decode import UnreadableImage, decode

        if any(box[side] is None or math.isnan(box[side]) for side in SIDES):
            return None
        try:
            if self._last is None or self._last[0] != value:
                self._last = None  # So that two photos are never held at once.
                self._last = value, decode(as_image(value))
            photo = self._last[1]
            across = _span(float(box["left"]), float(box["right"]), photo.width)
            down = _span(float(box["top"]), float(box["bottom"]), photo.height)
            if across is None or down is None:
                return None
            return as_struct(photo.crop((across[0], down[0], across[1], down[1])), self._max_bytes)
        except UnreadableImage as error:
            log_unreadable("crop_image", str(error))
            return None


def _span(start: float, end: float, length: int) -> tuple[int, int] | None:
    """The nearest whole pixels, with a half rounded up, but at least one if any is touched."""
    start, end = max(start, 0), min(end, length)
    if start >= end:
        return None
    first, last = int(start + 0.5), int(end + 0.5)
    return (first, last) if first < last else (int(start), int(start) + 1)
