"""Most classifiers of text read only the first token's vector. After the last attention, the graph
then need compute no other token's, which saves three quarters of that layer's products."""

from collections import defaultdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sparkdeep.authoring.graphs import reads, replace_nodes

_BY_ELEMENT = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Gelu",
    "Erf",
    "Tanh",
    "Relu",
    "Sigmoid",
    "Identity",
}
_ZERO, _ONE = "first_token.zero", "first_token.one"


def skip_the_others(graph: onnx.GraphProto) -> None:
    """Cuts the tensors of [batch, tokens, width] down to one token, as early as is right."""
    infos = {each.name: each for each in (*graph.value_info, *graph.input)}
    ranks = {
        name: len(each.type.tensor_type.shape.dim)
        for name, each in infos.items()
        if each.type.tensor_type.HasField("shape")
    } | {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    narrowed = _needed_for_one_token(graph, ranks)
    nodes = []
    for node in graph.node:
        for place, name in enumerate(node.input if node.output[0] in narrowed else ()):
            if ranks[name] == 3 and name not in narrowed:
                node.input[place] = f"{node.output[0]}.first_token_{place}"
                nodes.append(cut(name, node.input[place]))
        nodes.append(node)
    if len(nodes) == len(graph.node):
        return
    replace_nodes(graph, nodes)
    for name, value in ((_ZERO, 0), (_ONE, 1)):
        graph.initializer.append(numpy_helper.from_array(np.array([value], np.int64), name))
    for name in narrowed:
        infos[name].type.tensor_type.shape.dim[1].dim_value = 1


def cut(tensor: str, result: str) -> onnx.NodeProto:
    return helper.make_node("Slice", [tensor, _ZERO, _ONE, _ONE], [result])


def is_cut(node: onnx.NodeProto) -> bool:
    return _ZERO in node.input


def _needed_for_one_token(graph: onnx.GraphProto, ranks: dict[str, int]) -> set[str]:
    """The tensors of which only the first token is read, and whose node can make that alone."""
    zeros = {
        tensor.name
        for tensor in graph.initializer
        if not tensor.dims and not tensor.external_data and numpy_helper.to_array(tensor) == 0
    }
    # By tensor: for each of its readers, whether that needs only the first token.
    readers = defaultdict(list, {output.name: [False] for output in graph.output})
    narrowed = set()
    for node in reversed(graph.node):
        axis = next((each.i for each in node.attribute if each.name == "axis"), None)
        has = [ranks.get(name, -1) for name in node.input]
        is_by_token = (
            (node.op_type in _BY_ELEMENT and set(has) <= {0, 1, 3})
            or (node.op_type == "MatMul" and has == [3, 2])
            or (node.op_type == "LayerNormalization" and axis in (None, -1) and has[1:] == [1, 1])
        )
        output, *others = node.output
        is_narrow = is_by_token and not others and ranks.get(output) == 3 and all(readers[output])
        if is_narrow and -1 not in has:
            narrowed.add(output)
        takes_first = node.op_type == "Gather" and axis == 1 and node.input[1] in zeros
        for name in reads(node):
            readers[name].append(takes_first or output in narrowed)
    return narrowed
