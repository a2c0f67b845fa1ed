"""Chooses a graph's outputs, and holds a description to the shapes that they turn out to have."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from sparkdeep.authoring import graphs
from sparkdeep.errors import ModelError
from sparkdeep.models.description import Description
from sparkdeep.runtime.signature import show

_PROBABILITIES = "probabilities"

RowShapes = Mapping[str, Sequence[tuple[int, ...]]]


def choose(graph: onnx.GraphProto, names: Sequence[str] | None) -> dict[str, int]:
    """Pick or rename outputs. Gives, for each that the source has too, its place there."""
    before = [output.name for output in graph.output]
    if not names:
        return {name: place for place, name in enumerate(before)}
    if len(set(names)) < len(names):
        raise ModelError(f"output_names has a name twice: {', '.join(names)}.")
    arrays = [node.input[0] for node in graph.node if node.op_type == "ZipMap"]
    if len(arrays) == 1 and _PROBABILITIES in names and _PROBABILITIES not in before:
        # Their tensor's name depends on the estimator, and an inner estimator may have this one.
        graphs.rename(graph, {arrays[0]: _PROBABILITIES})
        before = [output.name for output in graph.output]
    if set(names) <= graphs.tensor_names(graph):
        infos = [graphs.info(graph, name) for name in names]
        del graph.output[:]
        graph.output.extend(infos)
    # scikit-learn's first output is the class, which a name for the probabilities must not get.
    elif len(names) > len(before) or (arrays and len(names) < len(before)):
        probabilities = (
            f" '{_PROBABILITIES}' picks its probabilities as an array." if arrays else ""
        )
        raise ModelError(
            "output_names must pick from the graph's tensors, or rename its outputs: "
            f"{', '.join(before)}.{probabilities}"
        )
    else:
        graphs.rename(graph, dict(zip(before, names, strict=False)))
        before[: len(names)] = names
    _arrays_for_maps(graph)
    return {
        output.name: before.index(output.name) for output in graph.output if output.name in before
    }


def _arrays_for_maps(graph: onnx.GraphProto) -> None:
    """Exporters of scikit-learn's classifiers end a graph with ZipMap, which turns each row of
    probabilities into a map. An output before or after that node becomes the row, as an array."""
    for node in [node for node in graph.node if node.op_type == "ZipMap"]:
        classes = max(len(each.ints) + len(each.strings) for each in node.attribute)
        array = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None, classes])
        for output in graph.output:
            if output.name in (node.input[0], node.output[0]):
                output.type.CopyFrom(array)
        # Unlike Identity, Scaler is in ZipMap's domain, which may be the only one that is imported.
        node.op_type = "Scaler"
        del node.attribute[:]
        node.attribute.append(helper.make_attribute("offset", [0.0]))
        node.attribute.append(helper.make_attribute("scale", [1.0]))


def corrections(
    name: str, description: Description, shapes: RowShapes, stated: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields of a description to change, now that the graph has run. Many graphs do not state
    their outputs' shapes. Refuses outputs that cannot be what the description takes them for.

    `shapes` has each output's row shapes, for texts at several lengths. `stated` is the fields that
    the user or the source gave, as opposed to those that were worked out from the graph.
    """
    if description.spans and (width := shapes[description.spans][0][-1]) != len(description.labels):
        raise ModelError(f"{name} has {width} classes, and needs a label for each.")
    if description.tokenizer and description.features:
        _check_pooling(name, description, shapes[description.features])
    if not description.scores:
        return {}
    shape, *others = shapes[description.scores]
    if any(other != shape for other in others):
        raise ModelError(
            f"The output '{description.scores}' of {name} has scores for each token, as in token "
            "classification or question answering. A classifier gives one score for each "
            "class. To make a tagger, convert its Hugging Face checkpoint."
        )
    width = math.prod(shape)
    if width != max(shape, default=1):
        classifier = any(stated.get(field) for field in ("scores", "labels", "activation"))
        if classifier or (len(shapes) > 1 and not stated.get("features")):
            raise ModelError(
                f"{name} is not a classifier: its output '{description.scores}' has shape "
                f"{show(shape)} for each {description.input}, not one score for each class. "
                "If it is a YOLO, pass preprocessing='yolo'. To embed with it, pass no labels or "
                f"activation, and name the features: its outputs are {', '.join(shapes)}."
            )
        return {"scores": None, "activation": None}
    if description.labels and len(description.labels) != width:
        raise ModelError(
            f"{name} gives {width} scores, but has {len(description.labels)} labels. It needs one "
            "label for each score, in order."
        )
    if width == 1 and description.activation == "softmax":
        if stated.get("activation"):
            raise ModelError(
                f"{name} gives one score, whose softmax is always 1. Its activation is sigmoid or "
                "none."
            )
        return {"activation": "sigmoid"}
    return {}


def _check_pooling(name: str, description: Description, shapes: Sequence[tuple[int, ...]]) -> None:
    output, pooling = (
        f"The output '{description.features}' of {name}",
        description.pooling,
    )
    varies = len(set(shapes)) > 1
    if varies and len({shape[1:] for shape in shapes}) > 1:
        raise ModelError(
            f"{output} varies with the text's length, but not as [batch, tokens, width] does, so "
            "it cannot be pooled. Name other features, or pool inside the model."
        )
    if varies and pooling == "none":
        raise ModelError(
            f"{output} has a vector for each token, so its width would vary with the text. Add "
            '"pooling": "mean" or "pooling": "cls" to preprocessing, as the model was trained.'
        )
    if not varies and pooling != "none":
        raise ModelError(
            f"{output} is one vector for each text already. Leave pooling out of preprocessing."
        )
