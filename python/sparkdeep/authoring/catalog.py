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

from sparkdeep.authoring import from_text, from_torch, graphs
from sparkdeep.encoders.text import IDS, MASK
from sparkdeep.models.catalog import DATA, WEIGHTS, CatalogEntry, list_models
from sparkdeep.models.description import DESCRIPTION, GRAPH, format_description


class _Pooled(from_torch.Network):
    def named(self, *inputs: Any) -> dict[str, Any]:
        return {"features": self.net(*inputs).pooler_output}


def _from_dinov2(entry: CatalogEntry) -> tuple[from_torch.Network, dict[str, Any]]:
    from transformers import AutoModel

    net = AutoModel.from_pretrained(
        entry.repository, revision=entry.revision, attn_implementation="eager"
    )
    config = json.loads(_download(entry, "preprocessor_config.json").read_text())
    side = config["crop_size"]["height"]
    return _Pooled(net), {
        "preprocessing": {
            "input_size": [3, side, side],
            "interpolation": {2: "bilinear", 3: "bicubic"}[config["resample"]],
            "mean": config["image_mean"],
            "std": config["image_std"],
            "crop_pct": side / config["size"]["shortest_edge"],
            "crop_mode": "center",
            "crop_rounding": "down",
        },
        "features": "features",
    }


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
    name = f"{entry.repository}@{entry.revision}"
    network: from_torch.Network
    if entry.input == "text":
        network = from_text.text_network(name)
        network.save_tokenizer(out)
        fields, free = network.fields, {1: "tokens"}
        examples = {
            IDS: torch.arange(1, 19).reshape(2, 9),
            MASK: torch.ones(2, 9, dtype=torch.long),
        }
    else:
        timm = name.startswith("timm/")
        network, fields = from_torch.timm_network(name) if timm else _from_dinov2(entry)
        examples, free = {"image": torch.zeros(2, *fields["preprocessing"]["input_size"])}, {}
    program = torch.onnx.export(
        network.eval(),
        tuple(examples.values()),
        input_names=list(examples),
        output_names=[name for name in ("scores", "features") if fields.get(name)],
        dynamic_shapes=(({0: "batch", **free},) * len(examples),),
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
    graphs.pool_instead_of_mean(model.graph)
    graphs.prune(model.graph)
    onnx.save(model, out / GRAPH)
    own = {"input": entry.input, "license": entry.license}
    (out / DESCRIPTION).write_text(format_description(own | fields | own))


if __name__ == "__main__":
    for model_entry in list_models():
        if model_entry.name in sys.argv[1:] or not sys.argv[1:]:
            generate(model_entry, DATA / model_entry.name)
