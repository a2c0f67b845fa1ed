"""Encoders: from a row's columns to a graph's input tensors. Nothing here imports Spark."""

from collections.abc import Mapping
from typing import Any

from sparkdeep.encoders.encoder import Encoder
from sparkdeep.encoders.hypotheses import HypothesesEncoder
from sparkdeep.encoders.image import ImageEncoder
from sparkdeep.encoders.image_or_text import ImageOrTextEncoder
from sparkdeep.encoders.tensor import TensorEncoder
from sparkdeep.encoders.text import TextEncoder, prompt_of
from sparkdeep.encoders.windows import WindowsEncoder
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel


def encoder_for(model: StoredModel, options: Mapping[str, Any]) -> Encoder:
    """The encoder that a model's description calls for, with a predictor's options."""
    description, nulls_are_nan = model.describe(), options.get("nulls") == "nan"
    kind = description.input
    prompt = prompt_of(model.text_tower() if description.text else model, options.get("prompt"))
    if kind == "tensor":
        return TensorEncoder(model, nulls_are_nan)
    if nulls_are_nan:
        raise ModelError(f"nulls is for models of tensors, but {model.name} takes {kind}s.")
    if kind == "image":
        return ImageOrTextEncoder(model, prompt) if description.text else ImageEncoder(model)
    if description.spans:
        return WindowsEncoder()
    if "labels" in options:
        sentences = [options["template"].replace("{}", label) for label in options["labels"]]
        return HypothesesEncoder(sentences, description.entailment)
    return TextEncoder(prompt, takes_pair=kind == "pair")
