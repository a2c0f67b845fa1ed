"""Regenerates the catalog's graphs and descriptions.

    python -m sparkdeep.authoring.catalog [NAME...]

`models/data/catalog.json` is the input. Each graph holds no weights: its tensors point into the
publisher's own `model.safetensors`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from huggingface_hub import hf_hub_download

from sparkdeep.authoring import graphs
from sparkdeep.models.catalog import DATA, WEIGHTS, CatalogEntry, list_models
from sparkdeep.models.description import DESCRIPTION, FORMAT_VERSION, GRAPH

Forward = Callable[[Any, torch.Tensor], tuple[torch.Tensor, ...]]


class _Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, net: torch.nn.Module, outputs: Forward) -> None:
        super().__init__()
        self.net, self.outputs = net, outputs

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.outputs(self.net, image)


def _from_timm(entry: CatalogEntry) -> tuple[_Network, dict[str, Any]]:
    import timm
    from timm.data import ImageNetInfo, resolve_model_data_config

    def outputs(net: Any, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = net.forward_head(net.forward_features(image), pre_logits=True)
        return net.get_classifier()(features), features

    net = timm.create_model(f"hf-hub:{entry.repository}@{entry.revision}", pretrained=True)
    classes = ImageNetInfo()
    return _Network(net, outputs), {
        "preprocessing": resolve_model_data_config(net),
        "scores": "scores",
        "features": "features",
        "activation": "softmax",
        "labels": [f"{n} {classes.label_name_to_description(n)}" for n in classes.label_names()],
    }


def _from_dinov2(entry: CatalogEntry) -> tuple[_Network, dict[str, Any]]:
    from transformers import AutoModel

    net = AutoModel.from_pretrained(
        entry.repository, revision=entry.revision, attn_implementation="eager"
    )
    config = json.loads(_download(entry, "preprocessor_config.json").read_text())
    side = config["crop_size"]["height"]
    return _Network(net, lambda net, image: (net(image).pooler_output,)), {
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


def generate(entry: CatalogEntry, out: Path) -> None:
    load = _from_timm if entry.repository.startswith("timm/") else _from_dinov2
    network, fields = load(entry)
    program = torch.onnx.export(
        network.eval(),
        (torch.zeros(2, *fields["preprocessing"]["input_size"]),),
        input_names=["image"],
        output_names=[name for name in ("scores", "features") if name in fields],
        dynamic_shapes=({0: "batch"},),
        opset_version=18,
        dynamo=True,
        optimize=False,  # The optimizer would fold weights into ones that the hub does not have.
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graphs.point_into(model.graph, _download(entry, WEIGHTS), WEIGHTS)
    graphs.drop_computed_biases(model.graph)
    model = graphs.simplify(model)
    graphs.pool_instead_of_mean(model.graph)
    graphs.prune(model.graph)

    out.mkdir(exist_ok=True)
    onnx.save(model, out / GRAPH)
    fields = {"format_version": FORMAT_VERSION, "input": "image", "license": entry.license} | fields
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    (out / DESCRIPTION).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for model_entry in list_models():
        if model_entry.name in sys.argv[1:] or not sys.argv[1:]:
            generate(model_entry, DATA / model_entry.name)
