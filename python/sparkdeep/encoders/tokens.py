"""What the encoders of text share. Sequences of tokens run with those of their own length. They are
padded only for a model of a fixed length, and for a GPU, which needs large runs."""

import itertools
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdeep.encoders.encoder import (
    STRING_TYPES,
    Argument,
    Encoder,
    Group,
    Pace,
    Repeat,
    Unreadable,
)
from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.runtime import unread_file
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.row_log import log_truncated
from sparkdeep.runtime.signature import Feeds, Signature, TensorSpec
from sparkdeep.runtime.tokens import TokenizedRow, Tokens, load_tokenizer

IDS = "input_ids"
MASK = "attention_mask"
TYPES = "token_type_ids"
PROMPT_MASK = "prompt_mask"  # For a model whose pooling leaves the prompt out.
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _from_python(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"A text is a str, not {type(value).__name__}.")
    return str(value) if value.isascii() else _LONE_SURROGATE.sub("\ufffd", value)


TEXT = Argument(f"{STRING_TYPES}|void", "A text is a string column", _from_python)


class TokenEncoder(Encoder):
    arguments: tuple[Argument, ...] = (TEXT,)
    jvm_libraries = ("tokenizers",)
    prompt = ""

    @abstractmethod
    def tokenized(
        self, texts: Sequence[bytes], tokenizer: Any, description: Description
    ) -> TokenizedRow | str:
        """From the row's value of each argument. A string is why the row cannot be read."""

    def needs_of_graph(self, signature: Signature) -> str | None:
        fits = any(spec.name == IDS for spec in signature.inputs) and all(
            spec.name in (IDS, MASK, TYPES, PROMPT_MASK)
            and spec.element in ("int32", "int64")
            and spec.row_shape == (-1,)
            for spec in signature.inputs
        )
        needed = "input_ids, and at most attention_mask and token_type_ids: integers of any length"
        return None if fits else needed

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        grown = min(previous * constant("text.batch_growth"), constant("text.max_batch"))
        return max(grown, constant("text.first_batch"))

    def encode(
        self, columns: Sequence[pa.Array], model: LoadedModel
    ) -> Iterator[Group | Unreadable | Repeat]:
        tokenizer, description = tokenizer_of(model), model.description
        seen: dict[tuple[bytes, ...], tuple[int, TokenizedRow | str]] = {}
        readable: dict[int, TokenizedRow] = {}
        # As bytes, since Spark's strings need not be valid UTF-8.
        values = (column.cast(pa.large_binary()).to_pylist() for column in columns)
        for row, texts in enumerate(zip(*values, strict=True)):
            if texts not in seen:
                notice = next(filter(None, map(unread_file.reason, texts)), None)
                seen[texts] = row, notice or self.tokenized(texts, tokenizer, description)
            first, found = seen[texts]
            if isinstance(found, str) or not found.sequences[0].ids:
                yield Unreadable(row, found if isinstance(found, str) else "the text has no tokens")
                continue
            if found.is_truncated:
                log_truncated(model.name)
            if first < row:
                yield Repeat(row, first)
            else:
                readable[row] = found
        yield from self._groups(readable, model)

    def _groups(self, rows: dict[int, TokenizedRow], model: LoadedModel) -> Iterator[Group]:
        graph, description = model.graph(), model.description
        pads = model.gpu is not None and may_be_padded(description, graph.signature)
        by_length = defaultdict(list)
        for row, found in rows.items():
            for part, sequence in enumerate(found.sequences):
                length = _padded_length(len(sequence.ids)) if pads else len(sequence.ids)
                if description.fixed_length or length > description.max_length:
                    length = description.max_length
                by_length[length].append((row, part, sequence))
        tokens = constant("text.cpu_run_tokens" if model.gpu is None else "text.gpu_run_tokens")
        padding_id, inputs = description.padding_id or 0, graph.signature.inputs
        in_prompt = _prompt_length(self.prompt, tokenizer_of(model))
        for length, alike in by_length.items():
            step = max(tokens // length, 1)
            for start in range(0, len(alike), step):
                places, parts, sequences = zip(*alike[start : start + step], strict=True)
                feed = partial(padded, inputs, sequences, length, padding_id, in_prompt)
                yield Group(places, feed, graph, step, [rows[row] for row in places], parts)


def tokenizer_of(model: LoadedModel) -> Any:
    file = model.folder / model.description.tokenizer
    return model.part("tokenizer", partial(load_tokenizer, file, model.name))


def may_be_padded(description: Description, signature: Signature) -> bool:
    has_mask = any(spec.name == MASK for spec in signature.inputs)
    return has_mask and description.padding_id is not None and description.pooling == "none"


def _prompt_length(prompt: str, tokenizer: Any) -> int:
    """As sentence-transformers counts it: with the special token before it, not the one after."""
    is_added = tokenizer.encode(prompt).special_tokens_mask if prompt else []
    return len(is_added) - sum(is_added[-1:])


def _padded_length(tokens: int) -> int:
    """16, 32, 48, 64, 96, 128, 192 and so on."""
    step = max(1 << tokens.bit_length() >> 2, constant("text.gpu_length_step"))
    return -(-tokens // step) * step


def padded(
    inputs: Sequence[TensorSpec],
    sequences: Sequence[Tokens],
    length: int,
    padding_id: int,
    prompt_length: int,
    part: slice,
) -> Feeds:
    """The graph's inputs for a `part` of the sequences, each filled up to `length`."""
    some, places = sequences[part], np.arange(length)
    mask = places < np.array([len(each.ids) for each in some])[:, None]

    def values(name: str) -> Any:
        if name in (MASK, PROMPT_MASK):
            return mask if name == MASK else mask & (places < prompt_length)
        rows = (each.ids if name == IDS else each.types or [0] * len(each.ids) for each in some)
        filled = np.full(mask.shape, padding_id if name == IDS else 0)
        filled[mask] = np.fromiter(itertools.chain.from_iterable(rows), filled.dtype)
        return filled

    return {spec.name: values(spec.name).astype(spec.dtype, copy=False) for spec in inputs}
