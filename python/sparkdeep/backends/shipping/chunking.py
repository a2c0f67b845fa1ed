"""`chunk_text`, for either backend."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from pyspark.sql import types as T

from sparkdeep.backends.shipping.functions import PlainRowFunction, model_fields
from sparkdeep.backends.shipping.model import ShippedModel
from sparkdeep.encoders.tokens import TEXT
from sparkdeep.models.constants import constant
from sparkdeep.models.description import TOKENIZER
from sparkdeep.runtime import unread_file
from sparkdeep.runtime.chunks import Chunker
from sparkdeep.runtime.row_log import log_unreadable
from sparkdeep.runtime.tokens import load_tokenizer

_CHUNKS = T.ArrayType(
    T.StructType().add("text", "string").add("start", "integer").add("end", "integer")
)


@dataclass(frozen=True)
class ChunkFunction(PlainRowFunction):
    """`model` is a folder with nothing but the tokenizer, so that no weights are shipped."""

    model: ShippedModel = field(kw_only=True)

    @staticmethod
    def of(
        model: ShippedModel, prompts: Sequence[str], max_tokens: int, overlap: int
    ) -> "ChunkFunction":
        options = {"prompts": tuple(prompts), "max_tokens": max_tokens, "overlap": overlap}
        compute = partial(_chunks, model, tuple(prompts), max_tokens, overlap)
        return ChunkFunction("chunk_text", (TEXT,), _CHUNKS, compute, options, model=model)

    @property
    def jvm_libraries(self) -> Sequence[str]:
        return ["tokenizers"]

    @property
    def shipped(self) -> ShippedModel:
        return self.model

    def to_json(self) -> str:
        fields = {"function": self.name, "options": self.options}
        return json.dumps(fields | {"model": model_fields(self.model)})


@lru_cache(maxsize=constant("models.kept_loaded"))
def chunker(
    model: ShippedModel, prompts: tuple[str, ...], max_tokens: int, overlap: int
) -> Chunker:
    tokenizer = load_tokenizer(model.stored().folder / TOKENIZER, model.name)
    return Chunker(tokenizer, prompts, max_tokens, overlap)


def _chunks(
    model: ShippedModel, prompts: tuple[str, ...], max_tokens: int, overlap: int, text: bytes
) -> list[dict[str, Any]] | None:
    if reason := unread_file.reason(text):
        log_unreadable("chunk_text", reason)
        return None
    return list(chunker(model, prompts, max_tokens, overlap).chunks(text))
