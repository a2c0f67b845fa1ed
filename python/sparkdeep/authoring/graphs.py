"""Edits to ONNX graphs that leave their answers as they are."""

import hashlib
import json
import struct
from collections.abc import Iterable
from graphlib import TopologicalSorter
from pathlib import Path

import onnx
from onnx import numpy_helper

from sparkdeep.models.graph_file import parts


def reads(node: onnx.NodeProto) -> set[str]:
    """The tensors that a node reads, in its inner graphs too."""
    inner = {output.name for graph in parts(node, "GraphProto") for output in graph.output}
    return inner | {name for each in parts(node, "NodeProto") for name in each.input}


def tensor_names(graph: onnx.GraphProto) -> set[str]:
    return {info.name for info in graph.input} | {n for node in graph.node for n in node.output}


def info(graph: onnx.GraphProto, tensor: str) -> onnx.ValueInfoProto:
    """A tensor's type and shape. Where the graph does not tell, ONNX Runtime works them out."""
    result = onnx.ValueInfoProto(name=tensor)
    for each in (*graph.value_info, *graph.input, *graph.output):
        if each.name == tensor:
            result.CopyFrom(each)
    return result


def rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """A tensor that has one of the new names already gives it up."""
    stored = {tensor.name for tensor in graph.initializer}
    taken = (tensor_names(graph) | stored) & set(names.values()) - set(names)
    names = names | {name: f"{name}.inner" for name in taken}
    for inner in parts(graph, "GraphProto"):
        for part in (*inner.input, *inner.output, *inner.value_info, *inner.initializer):
            part.name = names.get(part.name, part.name)
        for node in inner.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]


def refer(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    """Make a tensor's data that of a file."""
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def drop_computed_biases(graph: onnx.GraphProto) -> None:
    """Remove the zero bias that torch computes for a convolution that has none.

    ONNX Runtime does not fold a batch norm into a convolution whose bias is computed.
    """
    stored = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) == 3 and node.input[2] not in stored:
            del node.input[2]


def pool_instead_of_mean(graph: onnx.GraphProto) -> None:
    """Write a mean over height and width as GlobalAveragePool.

    ONNX Runtime pools in its blocked memory layout, but copies out of it and back for a mean.
    """
    types = {each.name: each.type.tensor_type for each in graph.value_info}
    maps = {
        n
        for n, t in types.items()
        if len(t.shape.dim) == 4 and t.elem_type == onnx.TensorProto.FLOAT
    }
    stored = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    for node in graph.node:
        keeps = all(a.i == 1 for a in node.attribute if a.name == "keepdims")
        if node.op_type == "ReduceMean" and keeps and node.input[0] in maps:
            axes = stored.get(node.input[-1])
            if axes is not None and sorted(numpy_helper.to_array(axes) % 4) == [2, 3]:
                node.op_type = "GlobalAveragePool"
                del node.input[1:], node.attribute[:]


def replace_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """`nodes` may be the graph's own."""
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)


def sort_nodes(graph: onnx.GraphProto) -> None:
    """Put each node after all that it reads, in its inner graphs too."""
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        place: sorted(makers[name] for name in reads(node) if name in makers)
        for place, node in enumerate(graph.node)
    }
    replace_nodes(graph, (graph.node[place] for place in TopologicalSorter(needs).static_order()))


def prune(graph: onnx.GraphProto) -> None:
    """Remove what no output needs, and the exporter's notes, which name the exporting machine."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.isdisjoint(node.output):
            del graph.node[index]
        else:
            needed |= reads(node)
    unused = {tensor.name for tensor in graph.initializer} - needed
    for items in (graph.initializer, graph.input):
        for index in reversed(range(len(items))):
            if items[index].name in unused:
                del items[index]
    # ONNX Runtime fuses a sum into the layer norm after it only if it is told the terms' shapes.
    sums = {node.input[0] for node in graph.node if node.op_type == "LayerNormalization"}
    terms = {name for node in graph.node if sums.intersection(node.output) for name in node.input}
    terms -= {part.name for part in (*graph.input, *graph.output, *graph.initializer)}
    shapes = [onnx.ValueInfoProto(name=i.name, type=i.type) for i in graph.value_info]
    del graph.value_info[:]
    graph.value_info.extend(shape for shape in shapes if shape.name in terms)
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
            refer(tensor, location, offset, len(raw))
