"""Decoders: from a graph's output tensors to a column's values. Nothing here imports Spark."""

from sparkdeep.decoders import classes, objects, spans, tensor, truncated, vector
from sparkdeep.decoders.decoder import Decoder, Options
from sparkdeep.models.store import StoredModel


def decoders_for(model: StoredModel, options: Options) -> dict[str, Decoder]:
    """Every output that a model offers, by name."""
    modules = (classes, objects, spans, vector, tensor, truncated)
    offers = (module.offered(model, options) for module in modules)
    return {name: decoder for offer in offers for name, decoder in offer.items()}
