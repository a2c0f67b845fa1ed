"""Writes a model's graph in 8 bits."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import onnx

from sparkdeep.authoring import graphs, sparse
from sparkdeep.authoring.prepare import downgraded
from sparkdeep.errors import ModelError
from sparkdeep.models import disk
from sparkdeep.models.description import DESCRIPTION, GRAPH, format_description
from sparkdeep.models.graph_file import parts, read_graph
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.engine import onnxruntime
from sparkdeep.runtime.signature import Feeds

_WEIGHTS = "model.weights"


class _Reader:
    """Hands over the feeds a batch at a time, since each leaves all its activations in memory."""

    def __init__(self, feeds: list[Feeds]) -> None:
        self._feeds, self._rest = feeds, iter(feeds)

    def __len__(self) -> int:
        return len(self._feeds)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._rest = iter(self._feeds[start_index:end_index])

    def get_next(self) -> Feeds | None:
        return next(self._rest, None)


def write(model: StoredModel, feeds: list[Feeds] | None, folder: Path) -> None:
    """Activations get the ranges that they have on `feeds` or, with none, each row's own."""
    onnxruntime()
    from onnxruntime import quantization

    # With a reduced range no CPU's 16-bit sums saturate, so that all give the same answers.
    options: dict[str, Any] = {"per_channel": True, "reduce_range": True}
    options |= {"weight_type": quantization.QuantType.QInt8, "use_external_data_format": True}
    with disk.temporary(disk.scratch()) as work, _quiet():
        work.mkdir()
        kept = _fold(model, work / "float.onnx")
        files = work / "float.onnx", work / "int8.onnx"
        if feeds is None:
            quantization.quantize_dynamic(*files, op_types_to_quantize=["MatMul"], **options)
        else:
            quantization.quantize_static(
                *(*files, _Reader(feeds)),
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod.Percentile,
                nodes_to_exclude=kept,
                extra_options={"CalibStridedMinMax": 1},
                **options,
            )
        result = onnx.load(files[1])
    graphs.sort_nodes(result.graph)  # The quantizer overlooks what an If's branches read.
    result = downgraded(result, model.name) or result
    graphs.prune(result.graph)
    _drop_unused_domains(result)
    onnx.save(result, folder / GRAPH, save_as_external_data=True, location=_WEIGHTS)
    # The ranges of int8 are measured with no padding, and so have no room for a mask's values.
    dropped = {"sparse_inputs": None, "padding_id": None}
    fields = json.loads((model.folder / DESCRIPTION).read_bytes()) | dropped
    (folder / DESCRIPTION).write_text(format_description(fields))
    if tokenizer := model.describe().tokenizer:
        disk.link_or_copy(model.folder / tokenizer, folder / tokenizer)


def _fold(model: StoredModel, target: Path) -> list[str]:
    """Fold constants and batch norms into the weights. Gives the nodes that must stay floats, for
    sparse rows to gather from."""
    engine = onnxruntime()
    options = engine.SessionOptions()
    options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target.with_name("folded.onnx"))
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "folded.weights"
    )
    source = read_graph(model.folder / GRAPH, model.name)
    if any("Quantize" in node.op_type for node in parts(source, "NodeProto")):
        raise ModelError(f"{model.name} is quantized already.")
    for file in disk.names(model.folder):  # The folded graph may still point into these.
        (target.parent / file).parent.mkdir(parents=True, exist_ok=True)
        disk.link_or_copy(model.folder / file, target.parent / file)
    engine.InferenceSession(target.parent / GRAPH, options, ["CPUExecutionProvider"])
    folded = read_graph(target.with_name("folded.onnx"), model.name)
    _drop_unused_domains(folded)
    for number, node in enumerate(folded.graph.node):
        node.name = f"{node.op_type}_{number}"
    onnx.save(folded, target)
    inputs = sparse.sparse_inputs(folded.graph)
    return [node.name for name in inputs for node in sparse.readers(folded.graph, name)]


def _drop_unused_domains(model: onnx.ModelProto) -> None:
    """ONNX Runtime lists all that it has, in versions that an older one may refuse."""
    used = {node.domain for node in parts(model, "NodeProto")} | {""}
    for opset in [opset for opset in model.opset_import if opset.domain not in used]:
        model.opset_import.remove(opset)


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantizer prints, and logs advice to the root logger, for every batch."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(None):
            yield
    finally:
        logging.disable(before)
