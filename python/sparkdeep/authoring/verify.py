"""Runs a converted model and its source on the same inputs, and refuses it if they differ."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pyarrow as pa
from onnx import helper

from sparkdeep.authoring.describe import with_fields
from sparkdeep.authoring.source import Exported, resized
from sparkdeep.errors import ModelError
from sparkdeep.inference import Inference
from sparkdeep.models.description import BARE, GRAPH, OUTPUT_FIELDS, Description, parse_description
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.onnx_model import OnnxModel
from sparkdeep.runtime.row_log import truncating_on_purpose
from sparkdeep.runtime.row_mixing import agree
from sparkdeep.runtime.signature import ELEMENTS, Tensor, TensorSpec, show

_TOLERANCE = 1e-3
_HALF_TOLERANCE = 2e-2
_FREE_LENGTH = 32
_SHORT_TEXTS = ["Short.", "A Longer Text, with café, 東京 and 🙂 in it."]
# Attention needs memory by the square of the length: tens of gigabytes for 32,768 tokens.
_MOST_TOKENS = 4096


class Trial(NamedTuple):
    """A batch for each input of the graph."""

    inputs: list[Tensor]
    other_length: bool


def run_rows(model: OnnxModel, inputs: Sequence[Tensor], also: Sequence[str] = ()) -> list[Tensor]:
    """Every output, for a tensor for each input. Those that state no shape, as maps and scalars
    do, are left empty unless they are in `also`."""
    outputs, rows = model.signature.outputs, len(inputs[0])
    named = {spec.name: each for spec, each in zip(model.signature.inputs, inputs, strict=True)}
    wanted = [spec.name for spec in outputs if spec.shape or spec.name in also]
    found = {}
    if wanted:  # ONNX Runtime takes an empty list to mean every output.
        runs = model.run(rows, lambda part: {k: v[part] for k, v in named.items()}, wanted, rows)
        found = dict(zip(wanted, map(np.concatenate, zip(*runs, strict=True)), strict=True))
    return [found.get(spec.name, np.zeros(0)) for spec in outputs]


def missing_types(
    name: str, graph: Path, source: Exported, outputs: Sequence[str]
) -> dict[str, onnx.TypeProto]:
    """Runs a graph of tensors to find the type and rank of those `outputs` that state no shape."""
    model = OnnxModel(name, graph, None, 0)
    specs = model.signature.outputs
    unknown = [s.name for s in specs if s.name in outputs and s.element in ELEMENTS and not s.shape]
    # Not the first trial, whose batch of one row would hide a squeezed dimension.
    _, trial, *_ = _trials(model, parse_description(BARE, name), source)
    return {
        spec.name: helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(found.dtype), [None] * found.ndim
        )
        for spec, found in zip(specs, run_rows(model, trial.inputs, unknown), strict=True)
        if spec.name in unknown
    }


def same_tensors(
    stored: StoredModel, source: Exported, origins: dict[str, int]
) -> dict[str, list[tuple[int, ...]]]:
    """Refuses a graph unless each output in `origins` is that of the source at the given place.

    Gives the shapes that a row of each output had, one for each trial.
    """
    model, description = OnnxModel(stored.name, stored.folder / GRAPH, None, 0), stored.describe()
    described = [name for name in map(vars(description).get, OUTPUT_FIELDS) if name]
    shapes: dict[str, list[tuple[int, ...]]] = {spec.name: [] for spec in model.signature.outputs}
    for trial in _trials(model, description, source):
        try:
            expected = source.run(trial.inputs)
        except Exception as error:  # Frameworks raise anything.
            if trial.other_length and not description.tokenizer:
                continue  # A model of tensors need not take every length.
            sizes = ", ".join(show(each.shape) for each in trial.inputs)
            fix = (
                "A text model must take every length up to its max_length."
                if trial.other_length
                else "Pass example_inputs that it takes."
            )
            raise ModelError(
                f"{stored.name} fails on inputs of shape {sizes}. {fix} ({error})"
            ) from error
        for name, found in zip(shapes, run_rows(model, trial.inputs, described), strict=True):
            shapes[name].append(found.shape[1:])
            # An ONNX source leaves the outputs empty that state no shape.
            if name not in origins or not found.size or not np.size(expected[origins[name]]):
                continue
            if how := _difference(np.asarray(expected[origins[name]]), found):
                where = f"in a batch of {len(found)}, the output {name} {how}"
                raise _other_answers(stored, where, _cause(source, trial, origins[name]))
    return shapes


def same_texts(stored: StoredModel, source: Exported, origins: dict[str, int]) -> None:
    """Runs a text model on short texts, and on texts at and past its `max_length`. If the source
    takes texts too, both must give the same scores and features."""
    description = stored.describe()
    if description.spans:  # Its graph has run at that length, and it truncates nothing.
        return
    length = min(description.max_length, _MOST_TOKENS)
    long_texts = _long_texts(stored, description, length)
    texts, normalize = (
        [[text] for text in _SHORT_TEXTS + long_texts],
        bool(source.fields.get("normalize")),
    )
    if description.input == "pair":
        texts = [_SHORT_TEXTS, [_SHORT_TEXTS[1], long_texts[1]]]
    try:
        expected = [source.run_text(text, length) for text in texts] if source.run_text else []
        answers = _run_texts(with_fields(stored, {"max_length": length}), texts, normalize)
    except Exception as error:  # Frameworks raise anything.
        raise ModelError(
            f"{stored.name} fails on texts of up to {length} tokens, so nothing was written. "
            "Check that the tokenizer is the model's own, or pass a smaller max_length in "
            f"preprocessing. ({error})"
        ) from error
    for text, wanted, answer in zip(texts, expected, answers, strict=False):
        for name, found in answer.items():
            if name not in origins:
                continue
            if how := _difference(wanted[origins[name]], found):
                kind, step = (
                    ("long", "truncate") if text[-1] in long_texts else ("short", "prepare")
                )
                raise _other_answers(
                    stored,
                    f"for a {kind} text, the output {name} {how}",
                    f"The graph is right, so the model's library must {step} texts in a way that "
                    "a tokenizer, a prompt, max_length and truncation_side do not describe.",
                )


@truncating_on_purpose()
def _run_texts(
    stored: StoredModel, texts: list[list[str]], normalize: bool
) -> list[dict[str, Tensor]]:
    """For each text or pair, its scores before activation and its features, as a predictor computes
    them, by the names of the graph's outputs. Empty for a text that has no tokens."""
    stored = with_fields(stored, {"activation": "none", "labels": None, "entailment": None})
    description = vars(stored.describe())
    names = {
        output: description[output] for output in ("scores", "features") if description[output]
    }
    inference = Inference(stored, list(names), {"normalize": normalize})
    rows = inference.run(
        list(map(pa.array, zip(*texts, strict=True))), LoadedModel(stored, None, 0)
    ).to_pylist()
    return [
        {names[key]: np.array(value, np.float32) for key, value in (row or {}).items()}
        for row in rows
    ]


def _long_texts(stored: StoredModel, description: Description, length: int) -> list[str]:
    """A text that just fits `length` tokens, and one several times as long.

    Their words are drawn from the model's vocabulary, so that no stretch repeats another.
    """
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(stored.folder / description.tokenizer))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    random = np.random.default_rng(0)
    ids = random.integers(tokenizer.get_vocab_size(), size=1000).tolist()
    words = [word for each in ids if (word := tokenizer.decode([each]).strip()).isalpha()]
    text = " ".join(random.choice([*words, "a", "text"], 3 * length))
    prompt = description.prompt
    too_long = bisect_right(
        range(len(text)), length, key=lambda end: len(tokenizer.encode(prompt + text[:end]))
    )
    return [text[: max(too_long - 1, 1)], text]


def _difference(expected: Tensor, found: Tensor) -> str | None:
    """How two tensors differ, if they do by more than rounding."""
    if len(found) == 1 and expected.ndim == found.ndim - 1:
        expected = expected[None]
    if agree(expected, found, _HALF_TOLERANCE if found.dtype == np.float16 else _TOLERANCE):
        return None
    if expected.shape != found.shape:
        return f"has shape {show(found.shape)}, not {show(expected.shape)}"
    numbers = found.dtype.kind in "fiu"
    return f"is off by {np.abs(found - expected).max():.2g}" if numbers else "differs"


def _other_answers(stored: StoredModel, where: str, cause: str) -> ModelError:
    return ModelError(
        f"{stored.name} gives other answers once converted, so nothing was written: {where}. "
        f"{cause}"
    )


def _cause(source: Exported, trial: Trial, place: int) -> str:
    """Runs the source again, to find out why its output at `place` was not reproduced."""

    def run(rows: slice) -> Tensor:
        return np.atleast_1d(source.run([each[rows] for each in trial.inputs])[place])

    batch = run(slice(None))
    if _difference(batch, run(slice(None))):
        return "The model is random: it gives other answers each time. Turn its sampling off."
    with suppress(Exception):  # The source may insist on the size of its batch.
        if len(trial.inputs[0]) > 1 and _difference(run(slice(-1, None)), batch[-1:]):
            return "The model mixes the rows of a batch. It must treat each row by itself."
    if trial.other_length:
        return "It is right at the example's length, so the export has fixed that length."
    return (
        "The export does not compute what the model does. That happens when the model's code "
        "branches on its inputs or their number, or uses an operator that is exported wrongly."
    )


def _trials(model: OnnxModel, description: Description, source: Exported) -> Iterator[Trial]:
    """Batches of two sizes, then of other lengths if the graph leaves a length free."""
    random, specs = np.random.default_rng(0), model.signature.inputs
    for spec in specs:
        if spec.element not in ELEMENTS:
            raise ModelError(
                f"The graph's input {spec.name} is {spec.element}, which is not supported. Export "
                f"it with tensors of {', '.join(ELEMENTS)}."
            )
    examples = source.examples or [_example(spec, description, random) for spec in specs]
    if len(examples) != len(specs) or any(
        example.ndim < len(spec.shape) for example, spec in zip(examples, specs, strict=True)
    ):
        inputs = " and ".join(f"{spec.name}: {spec}" for spec in specs)
        raise ModelError(f"The graph takes {inputs}. example_inputs needs a batch for each.")

    def batch(rows: int, length: Callable[[int], int]) -> Iterator[Tensor]:
        for spec, example in zip(specs, examples, strict=True):
            values = resized(example, 0, rows)
            for axis, side in enumerate(spec.row_shape, 1):
                values = resized(values, axis, length(values.shape[axis])) if side < 0 else values
            if spec.is_floating and (values == values.flat[0]).all():  # Zeros prove little.
                values = values + random.random(values.shape)
            elif spec.is_floating:
                values = values * (1 - 0.1 * random.random(values.shape))
            yield values.astype(spec.dtype)

    fixed, most = model.signature.fixed_batch, description.max_length or math.inf
    for rows in (fixed, fixed) if fixed else (1, 3):
        yield Trial(list(batch(rows, lambda side: int(min(side, most)))), False)
    if description.input != "image" and any(-1 in spec.row_shape for spec in specs):
        other = batch(fixed or 2, lambda side: side + 1 if side < most else int(most) - 1)
        yield Trial(list(other), True)
    # A source that takes texts is tried on long ones instead.
    if description.tokenizer and not source.run_text:
        yield Trial(
            list(batch(fixed or 1, lambda _: min(description.max_length, _MOST_TOKENS))), True
        )


def _example(spec: TensorSpec, description: Description, random: np.random.Generator) -> Tensor:
    shape = [_FREE_LENGTH if side < 0 else side for side in spec.row_shape]
    if rule := description.preprocessing:
        last = rule.layout == "NHWC"
        pixels = (random.random((3, *rule.input_size[1:], 3)) - rule.mean) / rule.std
        return np.asarray(pixels if last else pixels.transpose(0, 3, 1, 2))
    if spec.is_floating:
        return random.random((3, *shape))
    values = random.integers(2, size=(3, *shape)) | (spec.name == "attention_mask")
    return values.astype(str) if spec.element == "string" else values
