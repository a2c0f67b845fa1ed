"""`convert`: from a model of any framework to a model folder."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import constants as hub_constants

from sparkdeep.authoring import (
    checkpoints,
    describe,
    extras,
    from_yolo,
    heads,
    verify,
)
from sparkdeep.authoring.finishing import converted
from sparkdeep.authoring.labels import label_list
from sparkdeep.authoring.prepare import prepare
from sparkdeep.authoring.source import Exported, Request, named_examples
from sparkdeep.errors import ModelError
from sparkdeep.models import disk, store
from sparkdeep.models.description import (
    DESCRIPTION,
    GRAPH,
    SPARSE_GRAPH,
)
from sparkdeep.models.hub_models import HubModel, split_name
from sparkdeep.runtime.engine import onnxruntime
from sparkdeep.runtime.onnx_model import OnnxModel

_FILES = (
    dict.fromkeys((".pt", ".pth", ".pt2", ".ts", ".torchscript"), ("from_torch", "from_file"))
    | dict.fromkeys((".keras", ".h5", ".hdf5"), ("from_tensorflow", "from_keras"))
    | {".pb": ("from_tensorflow", "from_frozen_graph")}
)


def convert(
    source: Any,
    out: str | os.PathLike[str],
    *,
    example_inputs: Any = None,
    output_names: Sequence[str] | None = None,
    preprocessing: Mapping[str, Any] | str | None = None,
    labels: Sequence[str] | Mapping[int, str] | Mapping[str, str] | None = None,
    activation: str | None = None,
    features: str | None = None,
) -> Path:
    """Write a model folder, if it gives the source's answers. `docs/own-models.md` has the rules.

    `source` is a timm or Hugging Face name, a PyTorch or Keras model, or a file or folder of
    those, of TensorFlow or of ONNX. With `preprocessing` the result takes images or text.
    """
    out = Path(out).expanduser()
    if out.exists() and not (out.is_dir() and not disk.names(out)):
        raise ModelError(f"{out} already holds other files. Name a new folder.")
    asked: dict[str, Any] = {} if labels is None else {"labels": label_list(labels)}
    asked |= {} if activation is None else {"activation": activation}
    if isinstance(preprocessing, Mapping) and describe.is_for_text(preprocessing):
        describe.check_text_settings(preprocessing)
    onnxruntime()  # With its telemetry off, before a framework imports it.
    hub_constants.HF_HUB_DISABLE_TELEMETRY = True
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    output_names = [output_names] if isinstance(output_names, str) else output_names
    size = preprocessing.get("input_size") if isinstance(preprocessing, Mapping) else None
    if size and isinstance(preprocessing, Mapping) and preprocessing.get("layout") == "NHWC":
        size = [*size[1:], size[0]]

    request = Request(
        Path(),
        example_inputs,
        output_names,
        features,
        size,
        preprocessing,
        bool(asked),
        asked.get("labels"),
    )
    return store.write(converted(name, partial(_export, source, name), request, asked), out)


def _export(source: Any, name: str, request: Request) -> Exported:
    def call(module: str, function: str, argument: Any) -> Exported:
        exported: Exported = getattr(extras.load(module), function)(argument, request)
        return exported

    if not isinstance(source, str | os.PathLike):
        libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
        if libraries & {"keras", "tf_keras"}:
            return call("from_tensorflow", "from_keras", source)
        if "sentence_transformers" in libraries:
            return call("from_text", "from_text", source)
        if "torch" in libraries:
            # A model of tensors keeps every output, and one with named features needs no head.
            as_tensors = request.preprocessing is None and request.examples is not None
            if request.scores_described or not (as_tensors or request.features):
                heads.check_live_model(name, source, request.scores_described)
            return call("from_torch", "from_module", source)
        raise ModelError(f"convert takes a name, a path, or a PyTorch or Keras model, not {name}.")
    path = Path(name).expanduser()
    if name.startswith("hf://") and split_name(name)[2]:
        return _from_onnx(HubModel(name).resolve(), request)
    if path.suffix == ".onnx" or (path / GRAPH).exists():
        return _from_onnx(store.local_model(name, path), request)
    if (path / "saved_model.pb").exists() or path.name == "saved_model.pb":
        return call("from_tensorflow", "from_saved_model", path if path.is_dir() else path.parent)
    if (path / "config.json").exists() or (path / "modules.json").exists():
        return call(*checkpoints.exporter(str(path)), str(path))
    if path.is_file() and path.suffix in _FILES:
        module, function = _FILES[path.suffix]
        return call(module, function, path)
    repository = name.removeprefix("hf://")
    if path.exists() or path.suffix in _FILES or repository.count("/") != 1 or name[0] in "./~":
        raise ModelError(
            f"{name} is not a model that convert knows. It takes a hub name such as "
            "timm/resnet18.a1_in1k, a SavedModel or Hugging Face folder, or a file that exists "
            f"and ends in .onnx, {', '.join(_FILES)}."
        )
    return call(*checkpoints.exporter(repository), repository)


def _from_onnx(source: store.StoredModel, request: Request) -> Exported:
    if source.describe().objects or source.describe().text:
        raise ModelError(
            f"{source.name} is a finished detector or model of two towers. Use it as it is, or "
            f"edit its {DESCRIPTION}."
        )
    store.link_files(source, request.graph.parent, but=(DESCRIPTION, SPARSE_GRAPH))
    fields = describe.stored_fields(source) | {"sparse_inputs": None}
    model = OnnxModel(source.name, prepare(source).folder / GRAPH, None, 0)
    names, examples = named_examples(request.examples)
    if names and examples:
        examples = [examples[names.index(spec.name)] for spec in model.signature.inputs]
    exported = Exported(partial(verify.run_rows, model), examples, fields)
    return from_yolo.as_detector(exported, model.signature, source.name, request)
