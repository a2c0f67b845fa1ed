"""A text, as its tokens' ids. Texts run with those of their own length. They are padded only for a
model of a fixed length, and for a GPU, which needs large runs."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.encoders.encoder import STRING_TYPES, Argument, Encoder, Group, Pace, Unreadable
from sparkdeep.errors import ModelError
from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.runtime import unread_file
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Feeds, Signature, TensorSpec

IDS = "input_ids"
MASK = "attention_mask"
_INPUTS = (IDS, MASK, "token_type_ids")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_REPLACEMENTS = re.compile("\ufffd{2,}")


def _from_python(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"A text is a str, not {type(value).__name__}.")
    return str(value) if value.isascii() else _LONE_SURROGATE.sub("\ufffd", value)


TEXT = Argument(f"{STRING_TYPES}|void", "A text is a string column", _from_python)


class TextEncoder(Encoder):
    """Its note on a row is the number of tokens."""

    arguments = (TEXT,)
    jvm_libraries = ("tokenizers",)

    def needs_of_graph(self, signature: Signature) -> str | None:
        fits = any(spec.name == IDS for spec in signature.inputs) and all(
            spec.name in _INPUTS and spec.element in ("int32", "int64") and spec.row_shape == (-1,)
            for spec in signature.inputs
        )
        needed = "input_ids, and at most attention_mask and token_type_ids: integers of any length"
        return None if fits else needed

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        grown = min(previous * constant("text.batch_growth"), constant("text.max_batch"))
        return max(grown, constant("text.first_batch"))

    def encode(
        self, columns: Sequence[pa.Array], model: LoadedModel
    ) -> Iterator[Group | Unreadable]:
        tokenizer = model.part("tokenizer", partial(load_tokenizer, model))
        graph, description = model.graph(), model.description
        inputs, by_length = graph.signature.inputs, defaultdict(list)
        pads = model.gpu is not None and may_be_padded(description, graph.signature)
        # As bytes, since Spark's strings need not be valid UTF-8.
        for row, data in enumerate(columns[0].cast(pa.large_binary()).to_pylist()):
            if reason := unread_file.reason(data):
                yield Unreadable(row, reason)
            elif ids := token_ids(data, tokenizer, model.description):
                length = min(_padded_length(len(ids)), description.max_length) if pads else len(ids)
                length = description.max_length if description.fixed_length else length
                by_length[length].append((row, ids))
            else:
                yield Unreadable(row, "the text has no tokens")
        tokens = constant("text.cpu_run_tokens" if model.gpu is None else "text.gpu_run_tokens")
        for length, texts in by_length.items():
            step = max(tokens // length, 1)
            for start in range(0, len(texts), step):
                rows, all_ids = zip(*texts[start : start + step], strict=True)
                feed = partial(padded, inputs, all_ids, length, description.padding_id or 0)
                yield Group(rows, feed, graph, step, list(map(len, all_ids)))


def may_be_padded(description: Description, signature: Signature) -> bool:
    has_mask = any(spec.name == MASK for spec in signature.inputs)
    return has_mask and description.padding_id is not None and description.pooling == "none"


def _padded_length(tokens: int) -> int:
    """16, 32, 48, 64, 96, 128, 192 and so on."""
    step = max(1 << tokens.bit_length() >> 2, constant("text.gpu_length_step"))
    return -(-tokens // step) * step


def padded(
    inputs: Sequence[TensorSpec],
    texts: Sequence[Sequence[int]],
    length: int,
    padding_id: int,
    part: slice,
) -> Feeds:
    """The graph's inputs for a `part` of the texts' ids, each filled up to `length`."""
    mask = np.arange(length) < np.array([len(ids) for ids in texts[part]])[:, None]
    ids = np.full(mask.shape, padding_id)
    ids[mask] = np.fromiter(itertools.chain.from_iterable(texts[part]), ids.dtype)
    values = {IDS: ids, MASK: mask}
    return {s.name: values.get(s.name, 0 * ids).astype(s.dtype, copy=False) for s in inputs}


def load_tokenizer(model: LoadedModel) -> Any:
    from tokenizers import Tokenizer

    file = model.description.tokenizer
    try:
        tokenizer = Tokenizer.from_file(str(model.folder / file))
    except Exception as error:  # It raises no subclass.
        raise ModelError(f"{file} of {model.name} is damaged: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def token_ids(data: bytes, tokenizer: Any, description: Description) -> list[int]:
    """The prompt and the text, truncated. Only the end that is kept is tokenized."""
    keeps_end, longest = description.truncation_side == "left", description.max_length
    most_bytes = constant("text.max_bytes")
    data = description.prompt.encode() + (data[-most_bytes:] if keeps_end else data[:most_bytes])
    enough = longest + constant("text.spare_tokens")
    size = enough * constant("text.bytes_per_token")
    while True:
        text = (data[-size:] if keeps_end else data[:size]).decode(errors="replace")
        # Java and Python differ on how many replacements a run of bad bytes gets.
        tokens = tokenizer.encode(_REPLACEMENTS.sub("\ufffd", text))
        if size >= len(data) or len(tokens) >= enough:
            break
        size *= 8
    ids: list[int] = tokens.ids
    if (excess := len(ids) - longest) > 0:
        added = tokens.special_tokens_mask  # Tokens such as [CLS], which stay at either end.
        start = added.index(0) if keeps_end else len(ids) - added[::-1].index(0) - excess
        del ids[start : start + excess]
    return ids
