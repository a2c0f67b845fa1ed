"""Changes that are made to a graph as it loads. The model's own files stay as they are."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from sparkdeep.models.graph_file import mentions, read_graph

if TYPE_CHECKING:
    import onnx

GraphEdit = Callable[["onnx.GraphProto"], None]
# For each output that was a ZipMap, its classes.
Keys = dict[str, tuple[str | int, ...]]


def edited(file: Path, name: str, edit: GraphEdit | None) -> tuple[Path | bytes, Keys]:
    """The graph to load: the file itself, unless it has a ZipMap or there is an `edit`."""
    if edit is None and not mentions(file, "ZipMap"):
        return file, {}
    model = read_graph(file, name)
    keys = _remove_zip_maps(model.graph)
    if edit is not None:
        edit(model.graph)
    return model.SerializeToString(), keys


def _remove_zip_maps(graph: "onnx.GraphProto") -> Keys:
    """A ZipMap pairs each of a classifier's scores with its class, in scikit-learn's and LightGBM's
    exports. ONNX Runtime is slow to hand over such maps, so the graph gives the scores instead."""
    from onnx import TensorProto, helper

    read = {name for node in graph.node for name in node.input}
    outputs = {output.name: output for output in graph.output if output.name not in read}
    found: Keys = {}
    for node in graph.node:
        if node.op_type == "ZipMap" and (name := node.output[0]) in outputs:
            texts = [text.decode(errors="replace") for a in node.attribute for text in a.strings]
            found[name] = (*texts, *(number for each in node.attribute for number in each.ints))
            node.CopyFrom(helper.make_node("Cast", node.input, [name], to=TensorProto.FLOAT))
            scores = helper.make_tensor_value_info(
                name, TensorProto.FLOAT, [None, len(found[name])]
            )
            for value in (outputs[name], *(v for v in graph.value_info if v.name == name)):
                value.CopyFrom(scores)
    return found
