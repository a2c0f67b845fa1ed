"""Works out a converted model's description."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from sparkdeep.authoring import graphs, heads
from sparkdeep.errors import ModelError
from sparkdeep.models import store
from sparkdeep.models.description import (
    DESCRIPTION,
    MAX_TOKENS,
    TOKENIZER,
    Description,
    format_description,
    parse_description,
)
from sparkdeep.models.store import StoredModel

_FEATURES = "features"
_TEXT_FIELDS = {"tokenizer", "max_length", "truncation_side", "pooling", "normalize"}
_TEXT_FIELDS |= {"prompt", "prompts", "input"}
_TEXT_DEFAULTS = {"truncation_side": "right", "prompt": ""}
_VALUE_PRESERVING = ("Identity", "Flatten", "Reshape", "Squeeze", "Cast")
_AFTER_DENSE_LAYER = (*_VALUE_PRESERVING, "Softmax", "LogSoftmax", "Sigmoid", "Add")

# The modes of Keras's `preprocess_input`, and `pixels` for a network that rescales by itself.
_WHOLE_IMAGE = {"interpolation": "bilinear", "crop_pct": 1, "crop_mode": "squash"}
_KERAS_MODES: dict[str, dict[str, Any]] = {
    "tf": {"mean": [0.5] * 3, "std": [0.5] * 3},
    "torch": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
    "caffe": {
        "mean": [103.939 / 255, 116.779 / 255, 123.68 / 255],
        "std": [1 / 255] * 3,
        "channel_order": "BGR",
    },
    "pixels": {"mean": [0] * 3, "std": [1 / 255] * 3},
}


def image_steps(preprocessing: Mapping[str, Any] | str, row_shape: Sequence[int]) -> dict[str, Any]:
    """`preprocessing`, checked, with the layout and size that the model's input states."""
    if isinstance(preprocessing, str) and preprocessing in _KERAS_MODES:
        preprocessing = _WHOLE_IMAGE | _KERAS_MODES[preprocessing]
    if not isinstance(preprocessing, Mapping):
        modes = ", ".join(_KERAS_MODES)
        raise ModelError(f"preprocessing is a dict or one of {modes}, not {preprocessing!r:.80}.")
    stated: dict[str, Any] = {}
    if len(row_shape) == 3:
        last = row_shape[2] == 3 and row_shape[0] != 3
        sides = list(row_shape[:2] if last else row_shape[1:])
        stated = {"input_size": [3, *sides]} if min(sides) > 0 else {}
        stated |= {"layout": "NHWC"} if last else {}
    steps = stated | dict(preprocessing)
    image_rule(steps)
    return steps


def image_rule(steps: Mapping[str, Any]) -> Description:
    text = format_description({"input": "image", "preprocessing": steps, "features": "any"})
    rule: Description = parse_description(text, "The description").preprocessing
    return rule


def _producer(graph: onnx.GraphProto, name: str, skip: Sequence[str]) -> onnx.NodeProto | None:
    """The node that makes a tensor, or the one before it, as long as that is of a kind to skip."""
    node = next((node for node in graph.node if name in node.output), None)
    stored = {tensor.name for tensor in graph.initializer}
    if node is None or node.op_type not in skip:
        return node
    computed = [item for item in node.input if item not in stored]
    return (
        node if node.op_type == "Add" and len(computed) > 1 else _producer(graph, computed[0], skip)
    )


def _activation_for(graph: onnx.GraphProto, scores: str) -> str:
    """What is left to apply to the scores, if there are several."""
    node = _producer(graph, scores, _VALUE_PRESERVING)
    return "none" if node is not None and node.op_type in ("Softmax", "Sigmoid") else "softmax"


def _features_before(graph: onnx.GraphProto, scores: str) -> str | None:
    """What the dense layer that makes the scores reads."""
    node = _producer(graph, scores, _AFTER_DENSE_LAYER)
    return str(node.input[0]) if node is not None and node.op_type in ("Gemm", "MatMul") else None


def is_for_text(preprocessing: Mapping[str, Any] | str | None) -> bool:
    return isinstance(preprocessing, Mapping) and not _TEXT_FIELDS.isdisjoint(preprocessing)


def check_text_settings(preprocessing: Mapping[str, Any]) -> None:
    """Finds mistakes in the user's fields before a model is loaded with them."""
    fields = {"input": "text", "max_length": MAX_TOKENS, "features": "any"}
    stated = {k: v for k, v in without_defaults(preprocessing).items() if k != "tokenizer"}
    parse_description(format_description(fields | stated), "preprocessing")


def without_defaults(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A description that does without these optional fields is read by older versions too."""
    return {k: v for k, v in fields.items() if v is not None and v != _TEXT_DEFAULTS.get(k)}


def _copy_tokenizer(file: str | Path, folder: Path) -> dict[str, Any]:
    """Gives the fields that the tokenizer's own file states."""
    from tokenizers import Tokenizer

    file = Path(file).expanduser()
    try:
        truncation = Tokenizer.from_file(str(file)).truncation
    except Exception as error:  # It raises no subclass.
        raise ModelError(f"{file} could not be read as a tokenizer.json: {error}") from error
    (folder / TOKENIZER).unlink(missing_ok=True)
    shutil.copyfile(file, folder / TOKENIZER)
    return {"tokenizer": None} | (
        {"truncation_side": truncation["direction"]} if truncation else {}
    )


def stored_fields(model: StoredModel) -> dict[str, Any]:
    return dict(json.loads((model.folder / DESCRIPTION).read_bytes()))


def with_fields(model: StoredModel, changes: dict[str, Any]) -> StoredModel:
    """The same model with some fields of its description changed, or removed by a None."""
    fields = stored_fields(model)

    def fill(folder: Path) -> None:
        store.link_files(model, folder, but=(DESCRIPTION,))
        (folder / DESCRIPTION).write_text(format_description(fields | changes))

    return model if fields | changes == fields else store.keep(model.name, fill)


def fields_for(
    graph: onnx.GraphProto,
    known: dict[str, Any],
    origins: dict[str, int],
    preprocessing: Mapping[str, Any] | str | None,
    asked: dict[str, Any],
    features: str | None,
    folder: Path,
) -> dict[str, Any]:
    """The description, from what the source knows of it and what the user asked for.

    The graph gets an output for its features, if it has none.
    """
    fields = {"input": "tensor"} | known
    if isinstance(preprocessing, Mapping) and is_for_text(preprocessing):
        stated = {key: value for key, value in preprocessing.items() if value is not None}
        if "tokenizer" in stated:
            fields |= _copy_tokenizer(stated.pop("tokenizer"), folder)
        fields = without_defaults(
            fields | {"input": "pair" if fields["input"] == "pair" else "text"} | stated
        )
    elif preprocessing is not None:
        sides = [side.dim_value or -1 for side in graph.input[0].type.tensor_type.shape.dim[1:]]
        if isinstance(preprocessing, Mapping):
            preprocessing = {**known.get("preprocessing", {}), **preprocessing}
        fields |= {"input": "image", "preprocessing": image_steps(preprocessing, sides)}
    if fields["input"] == "tensor":
        if asked:
            raise ModelError(
                f"{' and '.join(asked)} would describe a model of images or text, which needs "
                "preprocessing too: it is never guessed."
            )
        if features:
            _add_features(graph, features, origins)
        return fields
    if fields.get("spans"):
        if features or "activation" in asked:
            raise ModelError("A tagger takes no features or activation.")
        return fields | asked

    outputs = [output.name for output in graph.output]
    roles = {role: known.get(role) for role in ("scores", "features") if known.get(role) in outputs}
    if not roles or (asked and "scores" not in roles):
        first = next((name for name in outputs if name != features), None)
        scored = asked or fields["input"] == "image"
        roles = {"scores": first if scored else None, "features": None if asked else first}
    fields |= {"scores": None, "features": None} | roles | asked
    if scores := fields["scores"]:
        fields["activation"] = fields.get("activation") or _activation_for(graph, scores)
        if fields["input"] == "pair":
            fields["entailment"] = heads.entailment_index(fields.get("labels") or [])
        else:
            features = features or fields.get("features") or _features_before(graph, scores)
    if features:
        kept = features in (fields["scores"], fields.get("features"))
        fields["features"] = features if kept else _add_features(graph, features, origins)
    return fields


def _add_features(graph: onnx.GraphProto, tensor: str, origins: dict[str, int]) -> str:
    """Make a tensor an output, and give its name: `features`, unless that is taken."""
    names = graphs.tensor_names(graph)
    if tensor not in names:
        last = ", ".join(node.output[0] for node in graph.node[-12:])
        raise ModelError(f"The model has no layer or tensor '{tensor}'. Its last ones are: {last}.")
    if tensor not in [output.name for output in graph.output]:
        graph.output.append(graphs.info(graph, tensor))
    if _FEATURES in names or tensor in [each.name for each in graph.input]:
        return tensor
    graphs.rename(graph, {tensor: _FEATURES})
    if tensor in origins:
        origins[_FEATURES] = origins.pop(tensor)
    return _FEATURES
