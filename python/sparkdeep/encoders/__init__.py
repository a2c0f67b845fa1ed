"""Encoders: from a row's columns to a graph's input tensors. Nothing here imports Spark."""

from collections.abc import Mapping
from typing import Any

from sparkdeep.encoders.encoder import Encoder
from sparkdeep.encoders.image import ImageEncoder
from sparkdeep.encoders.image_or_text import ImageOrTextEncoder
from sparkdeep.encoders.tensor import TensorEncoder
from sparkdeep.encoders.text import TextEncoder
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel


def encoder_for(model: StoredModel, options: Mapping[str, Any]) -> Encoder:
    """The encoder that the `input` of a model's description names, with a predictor's options."""
    kind, nulls_are_nan = model.describe().input, options.get("nulls") == "nan"
    if kind == "tensor":
        return TensorEncoder(model, nulls_are_nan)
    if nulls_are_nan:
        raise ModelError(f"nulls is for models of tensors, but {model.name} takes {kind}s.")
    if kind == "text":
        return TextEncoder()
    return ImageOrTextEncoder(model) if model.describe().text else ImageEncoder(model)
