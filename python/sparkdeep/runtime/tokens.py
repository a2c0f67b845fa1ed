"""Texts as a model's tokens, truncated as Hugging Face's tokenizers would."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sparkdeep.errors import ModelError
from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.runtime.signature import Tensor

_ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]?")


class Tokens(NamedTuple):
    """One sequence for the graph. No `types` means that all are 0."""

    ids: Sequence[int]
    types: Sequence[int] = ()
    is_truncated: bool = False


class Words(NamedTuple):
    """A text's words. For each window, `first_tokens` has the places in it of the first tokens of
    the words that it decides."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    first_tokens: list[Tensor]


class TokenizedRow(NamedTuple):
    """A row's sequences for the graph. It is also the encoder's note on that row."""

    sequences: Sequence[Tokens]
    words: Words | None = None  # For a tagger.

    @property
    def is_truncated(self) -> bool:
        return any(sequence.is_truncated for sequence in self.sequences)


def load_tokenizer(file: Path, model_name: str) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # It raises no subclass.
        raise ModelError(f"{file.name} of {model_name} is damaged: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def as_text(data: bytes) -> str:
    """Spark's strings need not be valid UTF-8. Bad bytes get as many replacements as in Java."""
    return _ENCODED_SURROGATE.sub(b"\xff", data).decode(errors="replace")


def tokenize(
    texts: Sequence[bytes],
    tokenizer: Any,
    description: Description,
    prompt: str = "",
    keeps_second: bool = False,
) -> Tokens:
    """The prompt and one text or a pair, with the model's special tokens.

    A pair that is too long loses tokens of its longer text, or with `keeps_second` of the first.
    """
    keeps_end, longest = description.truncation_side == "left", description.max_length

    def kept(data: bytes, size: int) -> bytes:
        return data[-size:] if keeps_end else data[:size]

    most_bytes, spare = constant("text.max_bytes"), constant("text.spare_tokens")
    is_over_limit = any(len(data) > most_bytes for data in texts)
    texts = [kept(data, most_bytes) for data in texts]
    texts[0] = prompt.encode() + texts[0]
    size = (longest + spare) * constant("text.bytes_per_token")
    while True:  # Of a long text, only as much is tokenized as it takes to know the result.
        tokens = tokenizer.encode(*(as_text(kept(data, size)) for data in texts))
        if len(tokens) <= longest and all(len(data) <= size for data in texts):
            return Tokens(tokens.ids, tokens.type_ids, is_over_limit)
        places = _places_by_text(tokens, len(texts))
        counts = list(map(len, places))
        if all(
            len(data) <= size or count >= max(longest, sum(counts) - count) + spare
            for data, count in zip(texts, counts, strict=True)
        ):
            break
        size *= 8
    room = longest - (len(tokens) - sum(counts))
    dropped: set[int] = set()
    for own, share in zip(places, _shares(counts, room, keeps_second), strict=True):
        dropped.update(own[: len(own) - share] if keeps_end else own[share:])
    ids, types = (
        [value for place, value in enumerate(values) if place not in dropped]
        for values in (tokens.ids, tokens.type_ids)
    )
    return Tokens(ids, types, True)


def _places_by_text(tokens: Any, texts: int) -> list[list[int]]:
    """Where each text's own tokens are, among those such as [CLS] that the tokenizer adds."""
    places: list[list[int]] = [[] for _ in range(texts)]
    for place, (is_added, text) in enumerate(
        zip(tokens.special_tokens_mask, tokens.sequence_ids, strict=True)
    ):
        if not is_added:
            places[text or 0].append(place)
    return places


def _shares(counts: list[int], room: int, keeps_second: bool) -> list[int]:
    """How many tokens each text keeps, when together they have more than `room`."""
    if len(counts) == 1:
        return [room]
    if keeps_second:
        return [room - counts[1], counts[1]]
    of_shorter = min(*counts, room // 2)
    shares = [of_shorter, room - of_shorter]
    return shares[::-1] if counts[0] > counts[1] else shares
