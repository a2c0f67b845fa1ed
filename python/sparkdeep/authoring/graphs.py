"""Edits to ONNX graphs that leave their answers as they are."""

import hashlib
import json
import struct
from pathlib import Path

import onnx
from onnx import helper, numpy_helper
from onnxscript import optimizer


def drop_computed_biases(graph: onnx.GraphProto) -> None:
    """Remove the zero bias that torch computes for a convolution that has none.

    ONNX Runtime does not fold a batch norm into a convolution whose bias is computed.
    """
    stored = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) == 3 and node.input[2] not in stored:
            del node.input[2]


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold the exporter's constants, but no external weight, which would then be in the graph."""
    graph = model.graph
    weights = [t for t in graph.initializer if t.data_location == onnx.TensorProto.EXTERNAL]
    for tensor in weights:
        graph.initializer.remove(tensor)
    inputs = len(graph.input)
    graph.input.extend(helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in weights)
    result: onnx.ModelProto = optimizer.optimize(model)
    del result.graph.input[inputs:]
    result.graph.initializer.extend(weights)
    return result


def pool_instead_of_mean(graph: onnx.GraphProto) -> None:
    """Write a mean over height and width as GlobalAveragePool.

    ONNX Runtime pools in its blocked memory layout, but copies out of it and back for a mean.
    """
    ranks = {info.name: len(info.type.tensor_type.shape.dim) for info in graph.value_info}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        keeps = all(a.i == 1 for a in node.attribute if a.name == "keepdims")
        if node.op_type == "ReduceMean" and keeps and ranks.get(node.input[0]) == 4:
            axes = numpy_helper.to_array(stored[node.input[1]])
            if sorted(axes % 4) == [2, 3]:
                node.op_type = "GlobalAveragePool"
                del node.input[1:], node.attribute[:]


def prune(graph: onnx.GraphProto) -> None:
    """Remove what no output needs, and the exporter's notes, which name the exporting machine."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.isdisjoint(node.output):
            del graph.node[index]
        else:
            needed.update(node.input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def point_into(graph: onnx.GraphProto, safetensors: Path, location: str) -> None:
    """Replace each tensor that `safetensors` holds, byte for byte, with a reference to it."""
    data = memoryview(safetensors.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(bytes(data[8:start]))
    spans = [entry["data_offsets"] for name, entry in header.items() if name != "__metadata__"]
    offsets = {hashlib.sha256(data[start + a : start + b]).digest(): start + a for a, b in spans}
    for tensor in graph.initializer:
        raw = numpy_helper.to_array(tensor).tobytes()
        offset = offsets.get(hashlib.sha256(raw).digest())
        if offset is not None and tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", location), ("offset", offset), ("length", len(raw))):
                tensor.external_data.add(key=key, value=str(value))
