"""Exports Hugging Face and sentence-transformers text models, with their pooling in the graph."""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.util import load_file_path
from transformers import (
    MODEL_MAPPING,
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

from sparkdeep.authoring import from_torch, heads
from sparkdeep.authoring.source import Exported, Request
from sparkdeep.authoring.text_heads import (
    Classification,
    CrossEncoding,
    PairClassification,
    Tagging,
)
from sparkdeep.authoring.text_networks import Embedding, TextNetwork
from sparkdeep.encoders.tokens import IDS

EXPORTABLE = {"attn_implementation": "eager", "dtype": torch.float32}


def from_text(source: Any, request: Request) -> Exported:
    settings = request.preprocessing if isinstance(request.preprocessing, Mapping) else {}
    with torch.inference_mode(False):  # A classifier's features are found by their gradient.
        network = text_network(source, settings, request.scores_described)
    network.save_tokenizer(request.graph.parent)
    examples, free = network.examples(), [[0, 1]] * len(network.inputs)
    exported = from_torch.export(network, network.inputs, examples, free, request.graph)
    fields = {"input": "text"} | network.fields
    run_text = None if isinstance(network, Tagging) else network.run_text
    return replace(exported, examples=examples, fields=fields, run_text=run_text)


def text_network(
    source: Any, settings: Mapping[str, Any] | None = None, scores_described: bool = False
) -> TextNetwork:
    """From a folder, `owner/repo[@revision]`, or a live model. No code of the model's is run.

    `settings` are fields of the description that the user chose in place of the model's own.
    """
    settings = settings or {}
    if not isinstance(source, str):
        _check_live(source)
        network = CrossEncoding if isinstance(source, CrossEncoder) else Embedding
        return network(copy.deepcopy(source), settings)
    name, _, revision = (source, "", "") if Path(source).exists() else source.partition("@")
    at: dict[str, Any] = {"revision": revision or None, "trust_remote_code": False}
    if not Path(source).exists():
        heads.check_hub_name(name)
    saved_as, modules = _checked_modules(name, revision or None)
    encoder_at = at | {"subfolder": modules[0]["path"] if modules else ""}
    config = AutoConfig.from_pretrained(name, **encoder_at)
    if saved_as != "SentenceTransformer":
        of_pairs = saved_as == "CrossEncoder" or settings.get("input") == "pair"
        hub_name = "" if Path(source).exists() else name
        kind = heads.text_kind(
            source, config, _takes_text(config), hub_name, scores_described, of_pairs
        )
        if kind != "encoder":
            return _with_head(kind, name, at, settings)

    net = SentenceTransformer(name, device="cpu", model_kwargs=dict(EXPORTABLE), **at)
    # sentence-transformers does not pass on what transformers found while loading.
    encoder = type(net[0].auto_model)
    _, loaded = encoder.from_pretrained(name, output_loading_info=True, **encoder_at)
    # Embeddings are made of the tokens' vectors, so BERT's own pooler is not used.
    missing = [key for key in loaded["missing_keys"] if not key.startswith("pooler")]
    unused = [] if modules else list(loaded["unexpected_keys"])
    heads.check_weights(source, config, missing, unused)
    return Embedding(net, settings)


def _with_head(
    kind: str, name: str, at: dict[str, Any], settings: Mapping[str, Any]
) -> TextNetwork:
    auto = (
        AutoModelForTokenClassification if kind == "tagger" else AutoModelForSequenceClassification
    )
    net, loaded = auto.from_pretrained(name, output_loading_info=True, **at, **EXPORTABLE)
    heads.check_weights(name, net.config, list(loaded["missing_keys"]), [])
    if kind == "cross-encoder":
        encoder = CrossEncoder(name, device="cpu", model_kwargs=dict(EXPORTABLE), **at)
        return CrossEncoding(encoder, settings)
    network = {"tagger": Tagging, "classifier": Classification, "pairs": PairClassification}[kind]
    return network(net, AutoTokenizer.from_pretrained(name, **at), settings)


def _check_live(model: Any) -> None:
    kinds = (k for k in type(model).__mro__ if k.__module__.startswith("sentence_transformers."))
    modules = [f"{type(each).__module__}.{type(each).__name__}" for each in model.children()]
    heads.check_sentence_transformer("This model", next(kinds).__name__, modules)
    if isinstance(model, CrossEncoder):
        heads.text_kind("This model", model.config, True, "", False, is_of_pairs=True)


def _checked_modules(name: str, revision: str | None) -> tuple[str | None, list[dict[str, str]]]:
    """The class and the parts of a saved sentence-transformers model. Others have neither."""

    def read(file: str) -> Any:
        path = load_file_path(name, file, revision=revision)
        return json.loads(Path(path).read_bytes()) if path else None

    modules: list[dict[str, str]] = read("modules.json") or []
    if not modules:
        return None, []
    kind = (read("config_sentence_transformers.json") or {}).get(
        "model_type"
    ) or "SentenceTransformer"
    heads.check_sentence_transformer(name, kind, [module["type"] for module in modules])
    if load_file_path(name, "model_head.pkl", revision=revision):
        raise heads.unsupported(name, "a SetFit classifier, whose head is in model_head.pkl")
    return kind, modules


def _takes_text(config: Any) -> bool:
    if not hasattr(config, "vocab_size") or type(config) not in MODEL_MAPPING:
        return False
    kinds = MODEL_MAPPING[type(config)]
    return bool((kinds[0] if isinstance(kinds, tuple) else kinds).main_input_name == IDS)
