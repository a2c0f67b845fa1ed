"""Regenerates the catalog's graphs and descriptions.

    python -m sparkdeep.authoring.catalog [NAME...]

`models/data/catalog.json` is the input. Each graph holds no weights: its tensors point into the
publisher's own `model.safetensors`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import helper
from onnxscript import optimizer

from sparkdeep.authoring import attention, boxes, first_token, from_text, from_torch, graphs
from sparkdeep.authoring.from_vision import Vision, vision_model
from sparkdeep.authoring.text_networks import TextNetwork
from sparkdeep.models.catalog import DATA, WEIGHTS, CatalogEntry, list_models
from sparkdeep.models.description import (
    DESCRIPTION,
    GRAPH,
    TEXT_GRAPH,
    TOKENIZER,
    format_description,
)

_AXES = ("batch", "tokens", "height", "width")
# Those that only the publisher's model card states.
_PROMPTS = {"E5": {"query": "query: ", "passage": "passage: "}}


def _download(entry: CatalogEntry, file: str) -> Path:
    return Path(hf_hub_download(entry.repository, file, revision=entry.revision))


def _simplify(model: onnx.ModelProto) -> onnx.ModelProto:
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


def generate(entry: CatalogEntry, out: Path) -> None:
    out.mkdir(exist_ok=True)
    name, own = f"{entry.repository}@{entry.revision}", {"input": entry.input}
    own |= {"license": entry.license}
    if entry.input == "text":
        fields = _write_text(entry, from_text.text_network(name), out / GRAPH)
        fields |= {"prompts": _PROMPTS[entry.name]} if entry.name in _PROMPTS else {}
    elif name.startswith("timm/"):
        fields = _write_image(entry, Vision(*from_torch.timm_network(name)), out)
    else:
        fields = _write_image(entry, vision_model(name), out)
    (out / DESCRIPTION).write_text(format_description(own | fields | {"license": entry.license}))


def _write_text(entry: CatalogEntry, network: TextNetwork, file: Path) -> dict[str, Any]:
    if TOKENIZER not in entry.downloads:
        network.save_tokenizer(file.parent)
    examples = dict(zip(network.inputs, map(torch.tensor, network.examples()), strict=True))
    onnx.save(_exported(entry, network, examples, [0, 1]), file)
    return network.fields


def _write_image(entry: CatalogEntry, source: Vision, out: Path) -> dict[str, Any]:
    (example, free), fields = source.example(), source.fields
    model = _exported(entry, source.network, {"image": torch.tensor(example)}, free)
    if source.add_head:
        source.add_head(model)
        fields |= {"objects": boxes.OBJECTS}
    onnx.save(model, out / GRAPH)
    if tower := source.text_tower:
        text = _write_text(entry, tower, out / TEXT_GRAPH)
        fields |= {"text": json.loads(format_description(text))}
    return fields


def _exported(
    entry: CatalogEntry, network: from_torch.Network, examples: dict[str, Any], free: list[int]
) -> onnx.ModelProto:
    """`free` has the axes of each input that take any length."""
    inputs = tuple(examples.values())
    with torch.no_grad():
        outputs = list(network.named(*inputs))
    program = torch.onnx.export(
        network.eval(),
        inputs,
        input_names=list(examples),
        output_names=outputs,
        dynamic_shapes=(({axis: _AXES[axis] for axis in free},) * len(inputs),),
        opset_version=from_torch.OPSET,
        dynamo=True,
        optimize=False,  # The optimizer would fold weights into ones that the hub does not have.
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graphs.point_into(model.graph, _download(entry, WEIGHTS), WEIGHTS)
    graphs.drop_computed_biases(model.graph)
    model = _simplify(model)
    if entry.input == "text":
        first_token.skip_the_others(model.graph)
        attention.fuse(model)
    graphs.pool_instead_of_mean(model.graph)
    graphs.prune(model.graph)
    return model


if __name__ == "__main__":
    for model_entry in list_models():
        if model_entry.name in sys.argv[1:] or not sys.argv[1:]:
            generate(model_entry, DATA / model_entry.name)
