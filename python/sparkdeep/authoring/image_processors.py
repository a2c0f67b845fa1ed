"""Reads a transformers image processor as a description's `preprocessing`."""

from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from sparkdeep.authoring.describe import image_rule
from sparkdeep.encoders.image import Pixels
from sparkdeep.errors import ModelError
from sparkdeep.runtime.resize import resize

_FILTERS = {2: "bilinear", 3: "bicubic"}
_CONVNEXT_SQUASHES_FROM = 384
_TRIAL_SIZES = ((331, 248), (97, 402))


def preprocessing_of(name: str, processor: Any) -> dict[str, Any]:
    """The steps, if they give the processor's own tensors. Its settings alone cannot tell that."""
    with suppress(AttributeError, KeyError, TypeError, ModelError):
        stated = _from_settings(processor)
        for steps in (stated, stated | {"first_pass": "by_shape"}):  # The second is Pillow 13's.
            if all(_gives_the_same(steps, processor, size) for size in _TRIAL_SIZES):
                return steps
    raise ModelError(
        f"{name}'s {type(processor).__name__} prepares images in a way that sparkdeep cannot "
        "repeat exactly. To use the nearest steps, convert it with preprocessing."
    )


def _from_settings(processor: Any) -> dict[str, Any]:
    size = {key: value for key, value in dict(processor.size).items() if value}
    crop_pct = getattr(processor, "crop_pct", None)
    if "longest_edge" in size:
        mode, sides = "fit", [size["shortest_edge"], size["longest_edge"]]
    elif "shortest_edge" in size:
        mode, sides = "center", [size["shortest_edge"]] * 2
    else:
        mode, sides = "squash", [size["height"], size["width"]]
    resized = sides[0]
    if getattr(processor, "do_center_crop", False):
        sides = [processor.crop_size["height"], processor.crop_size["width"]]
        resized = int(resized / crop_pct) if crop_pct else resized
    elif crop_pct and resized < _CONVNEXT_SQUASHES_FROM:
        resized = int(resized / crop_pct)
    elif crop_pct:
        mode = "squash"
    share = sides[0] / resized
    unit = processor.rescale_factor * 255 if getattr(processor, "do_rescale", True) else 255
    normalizes = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalizes else (0, 1)
    steps = {
        "input_size": [3, *sides],
        "interpolation": _FILTERS[int(processor.resample)],
        "mean": (np.broadcast_to(mean, 3) / unit).tolist(),
        "std": (np.broadcast_to(std, 3) / unit).tolist(),
        "crop_pct": share if int(sides[0] / share) == resized else sides[0] / (resized + 0.5),
        "crop_mode": mode,
        "crop_rounding": "down",
    }
    flips = getattr(processor, "do_flip_channel_order", False)
    return steps | ({"channel_order": "BGR"} if flips else {})


def _gives_the_same(steps: dict[str, Any], processor: Any, size: tuple[int, int]) -> bool:
    samples = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    photo, rule = Image.fromarray(samples), image_rule(steps)
    expected = processor(images=photo, return_tensors="pt")["pixel_values"].numpy()
    found = Pixels(rule).batch([resize(photo, rule)])
    return bool(found.shape == expected.shape and np.allclose(found, expected, atol=1e-4))
