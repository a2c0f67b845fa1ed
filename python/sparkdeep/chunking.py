"""`chunk_text`: long texts in pieces that a model reads whole."""

import operator
from functools import partial
from pathlib import Path

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkdeep.backends.driver import choice
from sparkdeep.backends.driver.models import Model, resolve_described
from sparkdeep.backends.session import session
from sparkdeep.backends.shipping.chunking import ChunkFunction, chunker
from sparkdeep.backends.shipping.model import ShippedModel
from sparkdeep.errors import ModelError
from sparkdeep.models import disk, store
from sparkdeep.models.description import TOKENIZER


def chunk_text(
    col: Column | str,
    model: Model,
    max_tokens: int | None = None,
    overlap: int = 0,
    backend: str = "auto",
) -> Column:
    """The text in chunks: `array<struct<text, start, end>>`, with places in code points.

    With the model's special tokens and any of its prompts, each has at most `max_tokens`, by
    default as many as the model reads. Cuts fall at paragraphs, else sentences, else words. A chunk
    starts with up to `overlap` tokens of the one before it. With none, they add up to the text.
    """
    choice.check_name(backend)
    stored = resolve_described(model)
    description = stored.describe().text or stored.describe()
    if description.tokenizer is None:
        raise ModelError(f"{stored.name} has no tokenizer. chunk_text needs a model of text.")
    longest, overlap = description.max_length, operator.index(overlap)
    max_tokens = longest if max_tokens is None else operator.index(max_tokens)
    if max_tokens > longest:
        raise ValueError(f"{stored.name} reads {longest} tokens, so max_tokens cannot be more.")
    files = ShippedModel(
        store.keep(stored.name, partial(_link, stored.folder / description.tokenizer))
    )
    prompts = tuple(sorted({description.prompt, *description.prompts.values()}))
    room = chunker(files, prompts, max_tokens, overlap).room
    if room < 1:
        added = max_tokens - room
        raise ValueError(f"max_tokens must be more than the {added} that {stored.name} adds.")
    if not 0 <= overlap < room:
        raise ValueError(f"overlap must be from 0 to {room - 1} tokens, not {overlap}.")
    function = ChunkFunction.of(files, prompts, max_tokens, overlap)
    column = F.col(col) if isinstance(col, str) else col
    return choice.choose(backend, session(), function).call(function, column)


def _link(tokenizer: Path, folder: Path) -> None:
    disk.link_or_copy(tokenizer, folder / TOKENIZER)
