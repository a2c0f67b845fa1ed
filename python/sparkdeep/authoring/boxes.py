"""The last steps of a detector, as nodes of its graph, so that neither backend has to know them.

Each head ends in `objects`: for each candidate, its left, top, right and bottom as fractions of the
input, its probability and its class. Only operators that have not changed since opset 11 are used.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sparkdeep.errors import ModelError

OBJECTS = "objects"
_OLDEST_OPSET = 11
_MOST_OBJECTS = 300
_OVERLAP = 0.7  # Ultralytics' default: a box goes if it overlaps a likelier one by more than this.
_LEAST_PROBABILITY = 0.001
_END = 2**62

_BEST_CLASS = "best, index = TopK(chances, one)  class = Cast<to=1>(index)"

# A query is one object or none, and the last class is "no object".
_SOFTMAX = f"""
    all = Softmax<axis=2>(logits)  chances = Slice(all, zero, minus_one, two)  {_BEST_CLASS}
    sides = MatMul(boxes, to_sides)  objects = Concat<axis=2>(sides, best, class)
"""

# Each pair of a query and a class is a candidate.
_SIGMOID = """
    shape = Shape(logits)  queries = Gather(shape, one)  classes = Gather(shape, two)
    chances = Sigmoid(logits)  flat = Reshape(chances, as_column)
    pairs = Mul(queries, classes)  is_few = Less(pairs, most)  count = Where(is_few, pairs, most)
    best, pair = TopK<axis=1>(flat, count)
    query = Div(pair, classes)  index = Mod(pair, classes)  class = Cast<to=1>(index)
    places = Tile(query, four_wide)  chosen = GatherElements<axis=1>(boxes, places)
    sides = MatMul(chosen, to_sides)  objects = Concat<axis=2>(sides, best, class)
"""

_YOLO_8 = "rows = Transpose<perm=[0, 2, 1]>(floats)  chances = Slice(rows, four, end, two)"
_YOLO_5 = """
    rows = Identity(floats)  is_object = Slice(rows, four, five, two)
    given_object = Slice(rows, five, end, two)  chances = Mul(is_object, given_object)
"""

# As in Ultralytics, a box has only its likeliest class, and suppresses only boxes of that class.
_SUPPRESSION = f"""
    centred = Slice(rows, zero, four, two)  sides = MatMul(centred, to_sides)  {_BEST_CLASS}
    shape = Shape(chances)  blank = ConstantOfShape(shape)
    only_best = ScatterElements<axis=2>(blank, index, best)
    by_class = Transpose<perm=[0, 2, 1]>(only_best)
    kept = NonMaxSuppression(sides, by_class, most, overlap, least)
    places = Gather<axis=1>(kept, photo_and_box)  kept_chances = GatherND(best, places)
    nothing = Sub(best, best)  left = ScatterND(nothing, places, kept_chances)
    top, order = TopK<axis=1>(left, most)
    every = Concat<axis=2>(sides, left, class)  six = Tile(order, six_wide)
    objects = GatherElements<axis=1>(every, six)
"""

_WHOLE_NUMBERS = {
    **{"minus_one": [-1], "zero": [0], "one": [1], "two": [2], "four": [4], "five": [5]},
    **{"end": [_END], "as_column": [0, -1, 1], "photo_and_box": [0, 2]},
    **{"four_wide": [1, 1, 4], "six_wide": [1, 1, 6]},
}


def add_query_head(model: onnx.ModelProto, is_softmax: bool) -> None:
    """For DETR's kind, whose outputs are `logits`, and `pred_boxes` in fractions of the input."""
    text = _SOFTMAX if is_softmax else _SIGMOID
    values = {"to_sides": _to_sides(1, 1), "most": np.array([_MOST_OBJECTS], np.int64)}
    _add(model, text, {"logits": "logits", "boxes": "pred_boxes"}, values)


def add_yolo_head(
    model: onnx.ModelProto, has_objectness: bool, candidates: int, width: int, height: int
) -> None:
    """For YOLO 8's one output, [N, 4 + classes, boxes], or YOLO 5's, [N, boxes, 5 + classes]."""
    values = {
        "to_sides": _to_sides(width, height),
        "most": np.array([min(candidates, _MOST_OBJECTS)], np.int64),
        "overlap": np.array([_OVERLAP], np.float32),
        "least": np.array([_LEAST_PROBABILITY], np.float32),
    }
    text = f"floats = Cast<to=1>(raw) {_YOLO_5 if has_objectness else _YOLO_8} {_SUPPRESSION}"
    _add(model, text, {"raw": model.graph.output[0].name}, values)


def add_finished_head(model: onnx.ModelProto, width: int, height: int) -> None:
    """For a YOLO that suppresses by itself, and gives `objects` in the input's pixels."""
    scale = np.array([width, height, width, height, 1, 1], np.float32)
    text = "floats = Cast<to=1>(raw)  objects = Div(floats, scale)"
    _add(model, text, {"raw": model.graph.output[0].name}, {"scale": scale})


def _to_sides(width: int, height: int) -> Any:
    """The matrix from a box's centre and size to its sides."""
    sides = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    return (sides / [width, height, width, height]).astype(np.float32)


def _add(
    model: onnx.ModelProto, text: str, inputs: Mapping[str, str], values: Mapping[str, Any]
) -> None:
    """`text` is nodes in ONNX's own syntax. Their `objects` becomes the graph's only output."""
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if opset < _OLDEST_OPSET:
        raise ModelError(
            f"The detector has opset {opset}. Export it with {_OLDEST_OPSET} or later."
        )
    nodes = onnx.parser.parse_graph(f"head () => () {{ {text} }}").node
    used = {name for node in nodes for name in node.input}
    stored = {name: np.array(each, np.int64) for name, each in _WHOLE_NUMBERS.items()}
    stored.update(values)
    constants = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
        for name, value in stored.items()
        if name in used
    ]
    names = {OBJECTS: OBJECTS, **inputs}
    for node in (*constants, *nodes):
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, f"{OBJECTS}.{name}") for name in tensors]
        model.graph.node.append(node)
    del model.graph.output[:]
    objects = helper.make_tensor_value_info(OBJECTS, onnx.TensorProto.FLOAT, [None, None, 6])
    model.graph.output.append(objects)
