"""Exports PyTorch modules, TorchScript, exported programs and timm's models."""

import copy
import inspect
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxscript  # noqa: F401  The exporter needs it, and would say so only later.
import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config

from sparkdeep.authoring.source import Exported, Request, named_examples, resized
from sparkdeep.errors import ModelError
from sparkdeep.runtime.signature import Tensor

OPSET = 20  # The first with Gelu, which ONNX Runtime does not find in torch's parts of one.


class Network(torch.nn.Module):  # type: ignore[misc]
    """A module as a function of tensors in order, which gives a dict of them."""

    def __init__(self, net: Any, keywords: Sequence[str] | None = None) -> None:
        super().__init__()
        self.net, self.keywords, self.training = net, keywords, False

    def named(self, *inputs: Any) -> dict[str, Any]:
        keywords = self.keywords
        result = (
            self.net(**dict(zip(keywords, inputs, strict=True))) if keywords else self.net(*inputs)
        )
        result = result._asdict() if hasattr(result, "_asdict") else result
        if isinstance(result, tuple | list):
            result = {f"output_{i}": value for i, value in enumerate(result)}
        result = result if isinstance(result, Mapping) else {"output": result}
        return {name: value for name, value in result.items() if torch.is_tensor(value)}

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self.named(*inputs).values())

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        with torch.no_grad():
            return [output.numpy() for output in self(*map(torch.tensor, inputs))]


class _WithFeatures(Network):
    def __init__(self, net: Any, keywords: Sequence[str] | None, layer: str) -> None:
        super().__init__(net, keywords)
        self.layer = layer

    def named(self, *inputs: Any) -> dict[str, Any]:
        seen = []
        layer = self.net.get_submodule(self.layer)
        # A copy, since a later layer may work in place.
        with layer.register_forward_hook(lambda _, __, output: seen.append(output.clone())):
            return super().named(*inputs) | {self.layer: seen[-1]}


class _Timm(Network):
    def named(self, *inputs: Any) -> dict[str, Any]:
        maps = self.net.forward_features(*inputs)
        features = self.net.forward_head(maps, pre_logits=True)
        head = self.net.get_classifier()
        if isinstance(head, torch.nn.Identity):
            return {"features": features}
        scores = (
            head(features) if isinstance(head, torch.nn.Linear) else self.net.forward_head(maps)
        )
        return {"scores": scores, "features": features}


def timm_network(name: str) -> tuple[Network, dict[str, Any]]:
    """The pretrained model `owner/repo[@revision]`, or that in a folder, and its description."""
    place = "local-dir" if Path(name).is_dir() else "hf-hub"
    net = timm.create_model(f"{place}:{name}", pretrained=True).eval()
    labels = net.pretrained_cfg.get("label_names")
    if not labels and (subset := infer_imagenet_subset(net)):
        classes = ImageNetInfo(subset)
        labels = [f"{n} {classes.label_name_to_description(n)}" for n in classes.label_names()]
    scored = net.num_classes > 0
    return _Timm(net), {
        "input": "image",
        "license": net.pretrained_cfg.get("license"),
        "preprocessing": resolve_model_data_config(net),
        "scores": "scores" if scored else None,
        "features": "features",
        "activation": "softmax" if scored else None,
        "labels": labels if scored else None,
    }


def from_timm(name: str, request: Request) -> Exported:
    network, fields = timm_network(name)
    if request.features and request.features in dict(network.net.named_modules()):
        network = _WithFeatures(network.net, None, request.features)
        fields["scores"] = fields["scores"] and "output"
    size = request.image_size or fields["preprocessing"]["input_size"]
    examples = [np.zeros((2, *size), np.float32)]
    return replace(export(network, ["image"], examples, [[0]], request.graph), fields=fields)


def from_file(file: Path, request: Request) -> Exported:
    names = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []
    if any(name.endswith("/constants.pkl") for name in names):
        from torch.jit._serialization import load  # It has no public name from torch 2.16.

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return from_module(load(str(file), map_location="cpu"), request)
    if file.suffix != ".pt2":
        raise ModelError(
            f"{file} is not TorchScript. If it holds weights, load them into their module, and "
            "pass that module to sparkdeep.convert."
        )
    program = torch.export.load(file)
    arguments, named = program.example_inputs or ((), {})
    examples: Any = request.examples if request.examples is not None else named or arguments
    return from_module(program.module(), request._replace(examples=examples))


def from_module(module: Any, request: Request) -> Exported:
    keywords, examples = named_examples(request.examples)
    if not examples and request.image_size:
        examples = [np.zeros((1, *request.image_size), np.float32)]
    if not examples:
        raise ModelError(
            "A PyTorch model does not state its inputs. Pass example_inputs (--example-inputs): "
            "a small batch for each."
        )
    net = copy.deepcopy(module).cpu()
    with suppress(NotImplementedError):  # An exported program stays in the mode it was made in.
        net.eval()
    if not any(weights.dtype == torch.float64 for weights in net.parameters()):
        examples = [e.astype(np.float32) if e.dtype == np.float64 else e for e in examples]
    network = Network(net, keywords)
    if request.features and request.features in dict(net.named_modules()) and not _is_script(net):
        network = _WithFeatures(net, keywords, request.features)
    try:
        network.run(examples)
    except Exception as error:
        raise ModelError(f"The model fails on its example inputs: {error}") from error
    free = _free_axes(network, examples, only_batch=request.image_size is not None)
    batches = [resized(e, 0, 2) if 0 in axes else e for e, axes in zip(examples, free, strict=True)]
    names = keywords or _input_names(net, len(examples))
    return replace(export(network, names, batches, free, request.graph), examples=examples)


def export(
    network: Network, names: list[str], examples: list[Tensor], free: list[list[int]], graph: Path
) -> Exported:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inputs = tuple(map(torch.tensor, examples))
        outputs = list(network.named(*inputs))
        options = {"input_names": names, "output_names": outputs, "opset_version": OPSET}
        if _is_script(network.net):
            sizes = {
                name: {axis: f"{name}_{axis}" if axis else "batch" for axis in axes}
                for name, axes in zip(names, free, strict=True)
            }
            torch.onnx.export(
                network.net, inputs, graph, dynamo=False, dynamic_axes=sizes, **options
            )
        else:
            shapes = (tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free),)
            torch.onnx.export(
                network, inputs, graph, dynamic_shapes=shapes, verbose=False, **options
            )
    return Exported(network.run)


def _is_script(net: Any) -> bool:
    return hasattr(net, "_c")


def _input_names(net: Any, count: int) -> list[str]:
    if _is_script(net):
        names = [argument.name for argument in net.forward.schema.arguments[1:]]
    else:
        parameters = inspect.signature(net.forward).parameters.values()
        names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
    return names[:count] if len(names) >= count else [f"input_{i}" for i in range(count)]


def _free_axes(network: Network, examples: list[Tensor], only_batch: bool) -> list[list[int]]:
    """For each input, the axes along which the model takes another length: for that input alone,
    or together with those of the same length."""
    free: list[list[int]] = [[] for _ in examples]
    for axis in range(1 if only_batch else max(example.ndim for example in examples)):
        lengths = {i: e.shape[axis] for i, e in enumerate(examples) if e.ndim > axis}
        groups = {tuple(j for j in lengths if lengths[j] == size) for size in lengths.values()}
        for group in groups | ({(i,) for i in lengths} if axis else set()):
            longer = [
                resized(e, axis, lengths[i] + 1) if i in group else e
                for i, e in enumerate(examples)
            ]
            with suppress(Exception):
                network.run(longer)
                for i in group:
                    free[i] = sorted({*free[i], axis})
    return free
