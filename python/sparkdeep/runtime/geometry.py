"""Where an upright photo lands in a model's input."""

from typing import NamedTuple

from sparkdeep.models.description import Description


class Axis(NamedTuple):
    """The photo's `length` is `resized`, and the input is `size` pixels of that from `offset` on.
    A negative offset is a margin."""

    length: int
    resized: int
    offset: int
    size: int


def axes(width: int, height: int, rule: Description) -> tuple[Axis, Axis]:
    """The horizontal and the vertical axis, by a description's `preprocessing`."""
    _, crop_height, crop_width = rule.input_size
    if rule.crop_mode == "fit":
        across, down = _fitted(width, height, shortest=crop_height, longest=crop_width)
        return Axis(width, across, 0, across), Axis(height, down, 0, down)
    target_width, target_height = int(crop_width / rule.crop_pct), int(crop_height / rule.crop_pct)

    def axis(length: int, target: int, crop: int) -> Axis:
        if rule.crop_mode == "letterbox":
            resized = max(round(length * min(crop_width / width, crop_height / height)), 1)
            return Axis(length, resized, -((crop - resized) // 2), crop)
        if rule.crop_mode == "squash":
            resized = target
        elif target_width == target_height:
            resized = target * length // min(width, height)
        else:
            resized = round(length / min(width / target_width, height / target_height))
        spare = resized - crop
        offset = spare // 2 if rule.crop_rounding == "down" else round(spare / 2)
        return Axis(length, resized, offset, crop)

    return axis(width, target_width, crop_width), axis(height, target_height, crop_height)


def _fitted(width: int, height: int, shortest: int, longest: int) -> tuple[int, int]:
    """The rule of transformers' detectors, with its rounding."""
    short, long = sorted((width, height))
    exact = longest * short / long if long / short * shortest > longest else shortest
    sides = (short, long) if round(exact) == short else (round(exact), int(exact * long / short))
    across, down = sides if width < height else sides[::-1]
    return max(across, 1), max(down, 1)
