"""Rewrites a graph that multiplies a wide input by weights into one that gathers their rows."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from sparkdeep.authoring import graphs

MIN_WIDTH = 1024  # A narrower row is as quick to make dense.
WEIGHTS = "sparse.weights"
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
_PAGE = 4096


def _settings(node: onnx.NodeProto) -> dict[str, float]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _weights(graph: onnx.GraphProto, name: str) -> tuple[onnx.TensorProto, bool] | None:
    """The stored matrix behind a name, and whether it is transposed on the way."""
    for tensor in graph.initializer:
        if tensor.name == name:
            return (tensor, False) if len(tensor.dims) == 2 else None
    node = next((node for node in graph.node if name in node.output), None)
    if node is not None and node.op_type == "Constant" and len(node.attribute[0].t.dims) == 2:
        return node.attribute[0].t, False
    if node is None or node.op_type not in ("Identity", "Transpose"):
        return None
    found = _weights(graph, node.input[0])
    turns = node.op_type == "Transpose" and all(list(a.ints) == [1, 0] for a in node.attribute)
    return found and (found[0], found[1] != turns)


def readers(graph: onnx.GraphProto, name: str) -> list[onnx.NodeProto]:
    return [node for node in graph.node if name in graphs.reads(node)]


def sparse_inputs(graph: onnx.GraphProto) -> list[str]:
    """The wide inputs of which the graph takes nothing but products with stored weights."""

    def is_product(node: onnx.NodeProto, name: str) -> bool:
        return (
            node.op_type in ("MatMul", "Gemm")
            and node.domain in ("", "ai.onnx")
            and [item == name for item in node.input] == [True] + [False] * (len(node.input) - 1)
            and not _settings(node).get("transA")
            and _weights(graph, node.input[1]) is not None
        )

    others = {part.name for part in (*graph.initializer, *graph.output)}
    return [
        info.name
        for info in graph.input
        if info.name not in others
        and info.type.tensor_type.elem_type in _FLOATS
        and len(sides := info.type.tensor_type.shape.dim) == 2
        and sides[1].dim_value >= MIN_WIDTH
        and (nodes := readers(graph, info.name))
        and all(is_product(node, info.name) for node in nodes)
    ]


def gather_weights(graph: onnx.GraphProto, inputs: list[str], folder: Path) -> None:
    """Make the graph take `NAME.indices` [N, K] and `NAME.values` [N, 1, K] for each of `inputs`.
    `folder` has its weight files, and gets one more."""
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        gathers = len(node.input) > 0 and node.input[0] in inputs
        nodes += _gathering(graph, node, folder) if gathers else [node]
    del graph.node[:]
    graph.node.extend(nodes)
    for info in [info for info in graph.input if info.name in inputs]:
        tensor = info.type.tensor_type
        batch = tensor.shape.dim[0].dim_value or tensor.shape.dim[0].dim_param or None
        for part, element, shape in (
            ("indices", onnx.TensorProto.INT64, [batch, None]),
            ("values", tensor.elem_type, [batch, 1, None]),
        ):
            graph.input.append(helper.make_tensor_value_info(f"{info.name}.{part}", element, shape))
        graph.input.remove(info)
    graphs.prune(graph)


def _values(tensor: onnx.TensorProto, folder: Path) -> NDArray[Any]:
    """onnx would read an external file whole, and refuses one that has two links."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    if not place:
        return numpy_helper.to_array(tensor)
    dtype, offset = helper.tensor_dtype_to_np_dtype(tensor.data_type), int(place.get("offset", 0))
    return np.memmap(folder / place["location"], dtype, "r", offset, tuple(tensor.dims))


def _gathering(graph: onnx.GraphProto, node: onnx.NodeProto, folder: Path) -> list[onnx.NodeProto]:
    source, result, settings = node.input[0], node.output[0], _settings(node)
    found = _weights(graph, node.input[1])
    assert found
    matrix = _values(found[0], folder)
    matrix = matrix.T if found[1] != bool(settings.get("transB")) else matrix
    table = onnx.TensorProto(
        name=f"{result}.table", dims=matrix.shape, data_type=found[0].data_type
    )
    with (folder / WEIGHTS).open("ab") as file:
        file.write(bytes(-file.tell() % _PAGE))
        graphs.refer(table, WEIGHTS, file.tell(), matrix.nbytes)
        for start in range(0, len(matrix), _PAGE):
            file.write(matrix[start : start + _PAGE].tobytes())
    graph.initializer.append(table)

    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{result}.{len(nodes)}"]))
        return str(nodes[-1].output[0])

    def scaled(value: str, factor: str) -> str:
        if settings.get(factor, 1) == 1:
            return value
        constant = np.array(settings[factor], matrix.dtype)
        graph.initializer.append(numpy_helper.from_array(constant, f"{result}.{factor}"))
        return add("Mul", value, f"{result}.{factor}")

    rows = add("Gather", table.name, f"{source}.indices")
    product = scaled(add("Flatten", add("MatMul", f"{source}.values", rows)), "alpha")
    if len(node.input) > 2 and node.input[2]:
        add("Add", product, scaled(node.input[2], "beta"))
    nodes[-1].output[0] = result
    return nodes
