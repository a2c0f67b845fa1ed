"""Small real ONNX models whose right answers are plain to see."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

COLOURS = ["red", "green", "blue"]


def write_folder(folder, graph, preprocessing=(), external=False, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    (folder / "weights.bin").unlink(missing_ok=True)
    onnx.save(
        model,
        folder / "model.onnx",
        save_as_external_data=external,
        location="weights.bin",
        size_threshold=0,
    )
    description = {
        "format_version": 1,
        "input": "image",
        "preprocessing": {
            "input_size": [3, 8, 8],
            "interpolation": "bicubic",
            "crop_pct": 1.0,
            "mean": [0, 0, 0],
            "std": [1, 1, 1],
            **dict(preprocessing),
        },
        **fields,
    }
    (folder / "sparkdeep.json").write_text(json.dumps(description))
    return folder


def colour_model(
    folder, order=(0, 1, 2), shape=("n", 3, "h", "w"), element=TensorProto.FLOAT, **options
):
    """Its features are the mean of each channel, and its scores ten times those, in `order`."""
    axes = [2, 3] if shape[1] == 3 else [1, 2]
    weights = numpy_helper.from_array(10 * np.eye(3, dtype=np.float32)[:, list(order)], "w")
    output = TensorProto.FLOAT if element == TensorProto.UINT8 else element
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["floats"], ["mean"], axes=axes, keepdims=0),
            helper.make_node("MatMul", ["mean", "w"], ["logits"]),
            helper.make_node("Cast", ["mean"], ["features"], to=output),
        ],
        "colour",
        [helper.make_tensor_value_info("x", element, shape)],
        [
            helper.make_tensor_value_info("logits", TensorProto.FLOAT, [shape[0], 3]),
            helper.make_tensor_value_info("features", output, [shape[0], 3]),
        ],
        [weights],
    )
    fields = {
        "scores": "logits",
        "features": "features",
        "activation": "softmax",
        "labels": COLOURS,
    }
    return write_folder(folder, graph, **fields | options)


def one_node_model(folder, node, **options):
    """A model from `x` to `y`."""
    graph = helper.make_graph(
        [node],
        "one",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    return write_folder(folder, graph, **options)


def input_model(folder, **preprocessing):
    """Its features are its input."""
    node = helper.make_node("Identity", ["x"], ["y"])
    return one_node_model(folder, node, preprocessing=preprocessing, features="y")
