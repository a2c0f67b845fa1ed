"""Gives texts with no padding ONNX Runtime's own attention, whose blocks fit the cache.

That takes no mask, so the graph chooses as it runs. Texts with a mask take the steps as exported.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import onnx
from onnx import helper, numpy_helper

from sparkdeep.authoring import first_token
from sparkdeep.authoring.graphs import reads, replace_nodes

_DOMAIN = "com.microsoft"
_BY_HEAD, _BY_HEAD_TURNED = [0, 2, 1, 3], [0, 2, 3, 1]


class _Attention(NamedTuple):
    steps: list[onnx.NodeProto]  # In order. The last gives the result.
    inputs: list[str]  # The queries, keys and values: [batch, tokens, width].
    mask: str  # What is added to the scores.
    heads: int
    scale: float


def fuse(model: onnx.ModelProto) -> None:
    graph = model.graph
    readers = defaultdict(list)
    for node in graph.node:
        for name in reads(node):
            readers[name].append(node)
    found = filter(None, (_ending_in(node, graph) for node in graph.node))
    by_result = {each.steps[-1].output[0]: each for each in found}
    nodes, tested = [], set()
    for node in graph.node:
        if (attention := by_result.get(node.output[0])) is None:
            nodes.append(node)
            continue
        if attention.mask not in tested:
            nodes += _test_of(attention.mask)
            tested.add(attention.mask)
        nodes.append(_choice(attention, all(map(first_token.is_cut, readers[node.output[0]]))))
    if by_result:  # The old steps are left for `prune`.
        replace_nodes(graph, nodes)
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))


def _ending_in(last: onnx.NodeProto, graph: onnx.GraphProto) -> _Attention | None:
    """Matches transformers' plain attention, from the node that puts the heads together again."""
    if last.op_type != "Reshape":
        return None
    makers = {node.output[0]: node for node in graph.node}
    types = {each.name: each.type.tensor_type for each in graph.value_info}
    steps = [last]

    def before(
        node: onnx.NodeProto, kind: str, place: int = 0, *settings: object
    ) -> onnx.NodeProto:
        maker: onnx.NodeProto = makers[node.input[place]]
        values = tuple(map(helper.get_attribute_value, maker.attribute))
        if maker.op_type != kind or (settings and values != settings):
            raise KeyError(kind)
        steps.append(maker)
        return maker

    try:
        mixed = before(before(last, "Transpose", 0, _BY_HEAD), "MatMul")
        masked = before(before(mixed, "Softmax", 0, -1), "Add")
        scaled = before(masked, "Mul")
        scores = before(scaled, "MatMul")
        sides = [(scores, 0, _BY_HEAD), (scores, 1, _BY_HEAD_TURNED), (mixed, 1, _BY_HEAD)]
        splits = [before(before(n, "Transpose", at, order), "Reshape") for n, at, order in sides]
        scale = {each.name: each for each in graph.initializer}[scaled.input[1]]
        wholes = [types[name] for name in (*(each.input[0] for each in splits), last.output[0])]
        heads = {tuple(d.dim_value for d in types[each.output[0]].shape.dim[2:]) for each in splits}
    except KeyError:
        return None
    (count, width), *others = heads
    fits = all(
        each.elem_type == onnx.TensorProto.FLOAT
        and [d.dim_value for d in each.shape.dim[2:]] == [count * width]
        for each in wholes
    )
    if others or not count * width or not fits or scale.dims or scale.external_data:
        return None
    inputs, factor = [each.input[0] for each in splits], float(numpy_helper.to_array(scale))
    return _Attention(steps[::-1], inputs, masked.input[1], count, factor)


def _test_of(mask: str) -> list[onnx.NodeProto]:
    return [
        helper.make_node("ReduceL1", [mask], [f"{mask}.sum"], keepdims=0),
        helper.make_node("Cast", [f"{mask}.sum"], [f"{mask}.hides"], to=onnx.TensorProto.BOOL),
    ]


def _choice(attention: _Attention, is_for_first_token: bool) -> onnx.NodeProto:
    result = attention.steps[-1].output[0]
    own = {step.output[0]: f"{step.output[0]}.masked" for step in attention.steps}
    masked = [onnx.NodeProto.FromString(step.SerializeToString()) for step in attention.steps]
    for step in masked:
        step.input[:] = [own.get(name, name) for name in step.input]
        step.output[0] = own[step.output[0]]
        step.ClearField("name")
        step.ClearField("metadata_props")
    queries, *others = attention.inputs
    plain = [first_token.cut(queries, f"{result}.query")] if is_for_first_token else []
    inputs = [plain[0].output[0] if plain else queries, *others]
    options: dict[str, Any] = {
        "domain": _DOMAIN,
        "num_heads": attention.heads,
        "scale": attention.scale,
    }
    plain.append(helper.make_node("MultiHeadAttention", inputs, [f"{result}.plain"], **options))

    def branch(nodes: list[onnx.NodeProto]) -> onnx.GraphProto:
        name = nodes[-1].output[0]
        output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3)
        return helper.make_graph(nodes, name, [], [output])

    branches = {"then_branch": branch(masked), "else_branch": branch(plain)}
    return helper.make_node("If", [f"{attention.mask}.hides"], [result], **branches)
