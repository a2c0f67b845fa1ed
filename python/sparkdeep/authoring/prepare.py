"""What Python does to a user's model before either backend runs it."""

import json
from functools import cache
from pathlib import Path

import onnx

from sparkdeep.authoring import sparse
from sparkdeep.errors import ModelError
from sparkdeep.inference import checked
from sparkdeep.models import store
from sparkdeep.models.description import DESCRIPTION, GRAPH, SPARSE_GRAPH, format_description
from sparkdeep.models.graph_file import read_graph
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.engine import newest_graph


@cache
def prepare(model: StoredModel) -> StoredModel:
    """The model, checked, in a version that both backends read, and with a graph for sparse rows
    if it can have one. A model that needs no change stays as it is."""
    graph, description = read_graph(model.folder / GRAPH, model.name), model.describe()
    if (older := downgraded(graph, model.name)) is not None:
        graph = older

        def with_older_graph(folder: Path) -> None:
            store.link_files(model, folder, but=(GRAPH,))
            onnx.save(graph, folder / GRAPH)

        model = store.keep(model.name, with_older_graph)
    checked(model)
    if description.input != "tensor" or description.sparse_inputs:
        return model
    inputs = sparse.sparse_inputs(graph.graph)

    def with_sparse_graph(folder: Path) -> None:
        store.link_files(model, folder, but=(DESCRIPTION, SPARSE_GRAPH, sparse.WEIGHTS))
        sparse.gather_weights(graph.graph, inputs, folder)
        onnx.save(graph, folder / SPARSE_GRAPH)
        fields = json.loads((model.folder / DESCRIPTION).read_bytes()) | {"sparse_inputs": inputs}
        (folder / DESCRIPTION).write_text(format_description(fields))

    return store.keep(model.name, with_sparse_graph) if inputs else model


def downgraded(graph: onnx.ModelProto, name: str) -> onnx.ModelProto | None:
    """None if the graph is old enough already."""
    max_ir, max_opset = newest_graph()
    opset = max((o.version for o in graph.opset_import if o.domain in ("", "ai.onnx")), default=0)
    if opset <= max_opset and graph.ir_version <= max_ir:
        return None
    if opset > max_opset:
        try:
            graph = onnx.version_converter.convert_version(graph, max_opset)
        except Exception as error:  # They come from C++, and share no base class.
            raise ModelError(
                f"{name} has ONNX opset {opset}. Export it with {max_opset} or lower. ({error})"
            ) from error
    graph.ir_version = min(graph.ir_version, max_ir)
    return graph
