"""`sparkdeep.json`: what a model takes and gives. `docs/models.md` defines the format."""

import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from sparkdeep.errors import ModelError

FORMAT_VERSION = 1
DESCRIPTION = "sparkdeep.json"
GRAPH = "model.onnx"
MAX_INPUT_SIDE = 4096


@dataclass(frozen=True)
class Preprocessing:
    """How an upright RGB image becomes the model's input."""

    height: int
    width: int
    interpolation: str
    crop_pct: float
    crop_mode: str
    crop_rounding: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: str
    channel_order: str


@dataclass(frozen=True)
class Description:
    preprocessing: Preprocessing
    scores: str | None
    features: str | None
    activation: str
    normalize: bool
    labels: tuple[str, ...]

    @property
    def outputs(self) -> tuple[str, ...]:
        """What a predictor can ask of this model."""
        scored = ("labels", "scores") if self.scores else ()
        return (*scored, *(("features",) if self.features else ()), "error")


_REQUIRED: Any = object()


class _Fields:
    """A JSON object that is read field by field, and must then have none left."""

    def __init__(self, values: Any, source: str, prefix: str = "") -> None:
        self._source, self._prefix = source, prefix
        if not isinstance(values, dict):
            self.fail(f"{prefix.rstrip('.') or 'the file'} must be a JSON object")
        self._values: dict[str, Any] = values
        self._known: list[str] = []

    def fail(self, problem: str) -> NoReturn:
        raise ModelError(f"{self._source}: {problem}.")

    def get(
        self, name: str, expected: str, valid: Callable[[Any], bool], default: Any = _REQUIRED
    ) -> Any:
        self._known.append(name)
        value = self._values.get(name)
        if value is None:
            if default is _REQUIRED:
                self.fail(f"'{self._prefix}{name}' is missing; it must be {expected}")
            return default
        if not valid(value):
            self.fail(f"'{self._prefix}{name}' must be {expected}, not {json.dumps(value):.80}")
        return value

    def choice(self, name: str, *options: str, default: Any = _REQUIRED) -> Any:
        return self.get(name, f"one of {', '.join(options)}", options.__contains__, default)

    def text(self, name: str) -> Any:
        return self.get(name, "a string", lambda v: isinstance(v, str) and v != "", None)

    def finish(self) -> None:
        for name in self._values:
            if name not in self._known:
                known = ", ".join(self._known)
                self.fail(f"unknown field '{self._prefix}{name}'; the fields are {known}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"Duplicate field '{name}'")
    return dict(pairs)


def _number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _three(valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda values: isinstance(values, list) and len(values) == 3 and all(map(valid, values))


def _preprocessing(fields: _Fields) -> Preprocessing:
    sides = _three(lambda side: type(side) is int and 0 < side <= MAX_INPUT_SIDE)
    _, height, width = fields.get(
        "input_size",
        f"[3, height, width], with sides up to {MAX_INPUT_SIDE}",
        lambda size: sides(size) and size[0] == 3,
    )
    result = Preprocessing(
        height=height,
        width=width,
        interpolation=fields.choice("interpolation", "bilinear", "bicubic"),
        crop_pct=fields.get(
            "crop_pct", "a number from 0.25 to 1", lambda v: _number(v) and 0.25 <= v <= 1
        ),
        crop_mode=fields.choice("crop_mode", "center", "squash", default="center"),
        crop_rounding=fields.choice("crop_rounding", "nearest", "down", default="nearest"),
        mean=tuple(fields.get("mean", "three numbers", _three(_number))),
        std=tuple(
            fields.get("std", "three positive numbers", _three(lambda v: _number(v) and v > 0))
        ),
        layout=fields.choice("layout", "NCHW", "NHWC", default="NCHW"),
        channel_order=fields.choice("channel_order", "RGB", "BGR", default="RGB"),
    )
    fields.finish()
    return result


def read_description(folder: Path, name: str) -> Description:
    """The description in `folder`, of the model that the user calls `name`."""
    source = f"{DESCRIPTION} of {name}"
    try:
        values = json.loads((folder / DESCRIPTION).read_bytes(), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ModelError(f"{source} is not valid JSON: {error}") from None
    fields = _Fields(values, source)
    version = fields.get("format_version", "a whole number", lambda v: type(v) is int and v > 0)
    if version > FORMAT_VERSION:
        fields.fail(f"format version {version} needs a newer sparkdeep; upgrade it")
    fields.choice("input", "image")
    fields.text("license")
    preprocessing = fields.get("preprocessing", "an object", lambda _: True)
    scores, features = fields.text("scores"), fields.text("features")
    result = Description(
        preprocessing=_preprocessing(_Fields(preprocessing, source, "preprocessing.")),
        scores=scores,
        features=features,
        activation=fields.choice(
            "activation", "softmax", "sigmoid", "none", default=_REQUIRED if scores else "none"
        ),
        normalize=fields.get("normalize", "true or false", lambda v: type(v) is bool, False),
        labels=tuple(
            fields.get(
                "labels",
                "a list of strings",
                lambda v: isinstance(v, list) and all(isinstance(label, str) for label in v),
                (),
            )
        ),
    )
    fields.finish()
    if not scores and not features:
        fields.fail("'scores' or 'features' must name an output of the graph")
    return result
