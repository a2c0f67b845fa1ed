"""A model in its own framework, on its way to a model folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparkdeep.runtime.signature import Tensor


class Request(NamedTuple):
    """What the user told `convert`. The exporter writes `graph`, and other files beside it."""

    graph: Path
    examples: Any
    output_names: Sequence[str] | None
    features: str | None
    image_size: Sequence[int] | None
    preprocessing: Mapping[str, Any] | str | None
    scores_described: bool  # Whether `labels` or `activation` was passed.
    labels: Sequence[str] | None = None


@dataclass(frozen=True)
class Exported:
    """`run` is the source: it takes a tensor for each input of the graph, and gives one for each
    output. `fields` is what the source knows of its description. A source that takes texts has
    `run_text`, which gives each output for a text or a pair, truncated to a number of tokens.

    A detector has `add_head`, which ends its graph in `objects`. A model of both images and text
    has `text_tower`, which exports that.
    """

    run: Callable[[list[Tensor]], Sequence[Tensor]]
    examples: list[Tensor] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    run_text: Callable[[Sequence[str], int], list[Tensor]] | None = None
    add_head: Callable[[Any], None] | None = None
    text_tower: Callable[[Request], "Exported"] | None = None


def named_examples(examples: Any) -> tuple[list[str] | None, list[Tensor] | None]:
    """A batch for one input, or a tuple, list or dict of them: their names, if any, and values."""
    if examples is None:
        return None, None
    names = list(examples) if isinstance(examples, Mapping) else None
    several = isinstance(examples, tuple) or (
        isinstance(examples, list) and all(hasattr(item, "shape") for item in examples)
    )
    values = list(examples.values()) if names else examples if several else [examples]
    return names, [np.asarray(v.detach().cpu() if hasattr(v, "detach") else v) for v in values]


def resized(example: Tensor, axis: int, length: int) -> Tensor:
    """The example, cut or repeated along an axis."""
    return np.asarray(example.take(np.arange(length) % example.shape[axis], axis))
