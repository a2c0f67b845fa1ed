"""Resizes and crops by a description's rule: a pass along one axis, 8 bits, then the other."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.runtime.geometry import Axis, axes

_BITS = 22
_LONGEST_RESIZED = 16_384


def resize(image: Image.Image, rule: Description) -> NDArray[np.uint8]:
    """The crop of an RGB image, as height x width x 3."""
    x, y = axes(image.width, image.height, rule)
    if rule.crop_mode != "letterbox":
        return _resize(image, x, y, rule)
    page = np.full((y.size, x.size, 3), constant("image.margin_grey"), np.uint8)
    whole = [axis._replace(offset=0, size=axis.resized) for axis in (x, y)]
    shown = _resize(image, whole[0], whole[1], rule)
    page[-y.offset : y.resized - y.offset, -x.offset : x.resized - x.offset] = shown
    return page


def _resize(image: Image.Image, x: Axis, y: Axis, rule: Description) -> NDArray[np.uint8]:
    cubic = rule.interpolation == "bicubic"
    if any(axis.resized > max(axis.length, _LONGEST_RESIZED) for axis in (x, y)):
        return _resize_sliver(image, x, y, cubic)
    # Two calls, because the order of Pillow's passes depends on its release.
    method = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR
    if rule.first_pass == "by_shape" and y.length - y.resized > max(2 * (x.length - x.resized), 0):
        whole = image.resize((x.length, y.resized), method).resize((x.resized, y.resized), method)
        return np.asarray(whole)[y.offset : y.offset + y.size, x.offset : x.offset + x.size]
    narrowed = image.resize((x.resized, y.length), method)
    narrowed = narrowed.crop((x.offset, 0, x.offset + x.size, y.length))
    return np.asarray(narrowed.resize((x.size, y.resized), method))[y.offset : y.offset + y.size]


def _resize_sliver(image: Image.Image, x: Axis, y: Axis, cubic: bool) -> NDArray[np.uint8]:
    """Pillow's arithmetic on the crop alone. Pillow would blow 1 x 20,000 up to 256 x 5,120,000."""
    (left, across), (top, down) = _weights(x, cubic), _weights(y, cubic)
    pixels = np.asarray(image.crop((left, top, left + across.shape[1], top + down.shape[1])))
    for weights in (across, down):
        sums = np.tensordot(weights, pixels, axes=(1, 1))
        pixels = ((sums + (1 << _BITS - 1)) >> _BITS).clip(0, 255).astype(np.uint8)
    return pixels


def _weights(axis: Axis, cubic: bool) -> tuple[int, NDArray[np.int64]]:
    """The first position that the crop needs, and each output's weights from there."""
    scale = axis.length / axis.resized
    stretch = max(scale, 1.0)
    support = (2 if cubic else 1) * stretch
    centres = (np.arange(axis.offset, axis.offset + axis.size)[:, None] + 0.5) * scale
    start = max(int(centres[0, 0] - support + 0.5), 0)
    end = min(int(centres[-1, 0] + support + 0.5), axis.length)
    d = np.abs((np.arange(start, end) - centres + 0.5) * (1 / stretch))
    if cubic:
        near, far = (1.5 * d - 2.5) * d * d + 1, (((d - 5) * d + 8) * d - 4) * -0.5
        exact = np.select([d < 1, d < 2], [near, far])
    else:
        exact = np.maximum(1 - d, 0)
    exact /= exact.cumsum(axis=1)[:, -1:]
    return start, (exact * (1 << _BITS) + np.copysign(0.5, exact)).astype(np.int64)
