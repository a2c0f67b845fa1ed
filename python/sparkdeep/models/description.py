"""`sparkdeep.json`: what a model takes and gives. `docs/models.md` defines the format."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from sparkdeep.errors import ModelError

FORMAT_VERSION = 1
DESCRIPTION = "sparkdeep.json"
GRAPH = "model.onnx"
SPARSE_GRAPH = "sparse.onnx"
TOKENIZER = "tokenizer.json"
BARE = '{"format_version": 1, "input": "tensor"}\n'  # For a graph that came with no description.
MAX_INPUT_SIDE = 4096
MAX_TOKENS = 32768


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
class Tokenizing:
    """How a text becomes the model's input, and its tokens' features the text's."""

    tokenizer: str
    max_length: int
    pooling: str


@dataclass(frozen=True)
class Description:
    """`input` is `image`, which has `preprocessing`; `text`, with `tokenizing`; or `tensor`."""

    input: str
    preprocessing: Preprocessing | None = None
    tokenizing: Tokenizing | None = None
    scores: str | None = None
    features: str | None = None
    activation: str = "none"
    normalize: bool = False
    labels: tuple[str, ...] = ()
    sparse_inputs: tuple[str, ...] = ()

    @property
    def outputs(self) -> tuple[str, ...]:
        """What a predictor can ask of an image or text model."""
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

    def texts(self, name: str) -> tuple[str, ...]:
        def valid(values: Any) -> bool:
            return isinstance(values, list) and all(isinstance(text, str) for text in values)

        return tuple(self.get(name, "a list of strings", valid, ()))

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


def _tokenizing(fields: _Fields) -> Tokenizing:
    return Tokenizing(
        tokenizer=fields.get(
            "tokenizer",
            "the name of a file in the folder",
            lambda v: isinstance(v, str) and bool(re.fullmatch(r"\w[\w.-]*", v, re.ASCII)),
            TOKENIZER,
        ),
        max_length=fields.get(
            "max_length",
            f"a whole number from 8 to {MAX_TOKENS}",
            lambda v: type(v) is int and 8 <= v <= MAX_TOKENS,
        ),
        pooling=fields.choice("pooling", "none", "mean", "cls", default="none"),
    )


def _outputs(fields: _Fields, inputs: Description) -> Description:
    scores = fields.text("scores")
    return replace(
        inputs,
        scores=scores,
        features=fields.text("features"),
        activation=fields.choice(
            "activation", "softmax", "sigmoid", "none", default=_REQUIRED if scores else "none"
        ),
        normalize=fields.get("normalize", "true or false", lambda v: type(v) is bool, False),
        labels=fields.texts("labels"),
    )


def read_description(folder: Path, name: str) -> Description:
    """The description in `folder`, of the model that the user calls `name`."""
    return parse_description((folder / DESCRIPTION).read_bytes(), f"{DESCRIPTION} of {name}")


def parse_description(text: bytes | str, source: str) -> Description:
    try:
        values = json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ModelError(f"{source} is not valid JSON: {error}") from None
    fields = _Fields(values, source)
    version = fields.get("format_version", "a whole number", lambda v: type(v) is int and v > 0)
    if version > FORMAT_VERSION:
        fields.fail(f"format version {version} needs a newer sparkdeep; upgrade it")
    kind = fields.choice("input", "image", "text", "tensor")
    fields.text("license")
    if kind == "tensor":
        result = Description(kind, sparse_inputs=fields.texts("sparse_inputs"))
    elif kind == "text":
        result = _outputs(fields, Description(kind, tokenizing=_tokenizing(fields)))
    else:
        steps = fields.get("preprocessing", "an object", lambda _: True)
        rule = _preprocessing(_Fields(steps, source, "preprocessing."))
        result = _outputs(fields, Description(kind, rule))
    fields.finish()
    if kind != "tensor" and not result.scores and not result.features:
        fields.fail("'scores' or 'features' must name an output of the graph")
    return result


def format_description(fields: dict[str, Any]) -> str:
    """The text of a description: a line for each field that has a value."""
    present = {"format_version": FORMAT_VERSION} | fields
    lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in present.items() if v is not None)
    return "{\n" + ",\n".join(lines) + "\n}\n"
