"""A whole text, as windows of tokens that overlap, for a tagger."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparkdeep.encoders.encoder import Pace
from sparkdeep.encoders.tokens import TokenEncoder
from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.runtime.signature import Tensor
from sparkdeep.runtime.tokens import TokenizedRow, Tokens, Words, as_text


class WindowsEncoder(TokenEncoder):
    """Where two windows overlap, each decides the half that is nearer to its middle. So each word
    is tagged once, with text on both of its sides. A row's tensor has the scores of each word."""

    splits_rows = True

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        most = max(int(constant("tagging.batch_bytes") / max(pace.input_bytes, 1)), 1)
        return min(super().next_batch_size(previous, pace, on_gpu), most)

    def tokenized(
        self, texts: Sequence[bytes], tokenizer: Any, description: Description
    ) -> TokenizedRow | str:
        if len(texts[0]) > (most := constant("tagging.max_bytes")):
            return f"the text is over the limit of {most >> 20} MiB. Split it with chunk_text"
        text = as_text(texts[0])
        ids, first_tokens, starts, ends = (array("i") for _ in range(4))
        for token, start, end, continues in _tokens(text, tokenizer, description):
            if continues and ends:
                ends[-1] = end
            else:
                first_tokens.append(len(ids))
                starts.append(start)
                ends.append(end)
            ids.append(token)

        before, after = _special_tokens(tokenizer)
        room = description.max_length - len(before) - len(after)
        overlap = room // constant("tagging.overlap_divisor")
        offsets = range(0, max(len(ids) - overlap, 1), room - overlap)
        windows = [Tokens(before + ids[offset : offset + room] + after) for offset in offsets]
        firsts = np.array(first_tokens, np.int32)
        shares = np.split(firsts, firsts.searchsorted([at + overlap // 2 for at in offsets[1:]]))
        places = [share - at + len(before) for share, at in zip(shares, offsets, strict=True)]
        return TokenizedRow(windows, Words(text, starts, ends, places))

    def joined(self, parts: Sequence[Tensor], note: Any) -> Tensor:
        windows = zip(parts, note.words.first_tokens, strict=True)
        return np.concatenate([scores[places] for scores, places in windows])


def _special_tokens(tokenizer: Any) -> tuple["array[int]", "array[int]"]:
    """Those that go before a text, and those that go after it."""
    example = tokenizer.encode("a")
    own = [place for place, is_added in enumerate(example.special_tokens_mask) if not is_added]
    return array("i", example.ids[: own[0]]), array("i", example.ids[own[-1] + 1 :])


def _tokens(
    text: str, tokenizer: Any, description: Description
) -> Iterator[tuple[int, int, int, bool]]:
    """Each token's id, start and end, and whether transformers takes it to continue a word.

    The tokenizer needs far more memory than the text, so it gets a block at a time.
    """
    offset, size = 0, constant("tagging.block_characters")
    while offset < len(text):
        stop = offset + size
        if stop < len(text) and (space := text.rfind(" ", offset + size // 2, stop)) >= 0:
            stop = space
        found = tokenizer.encode(text[offset:stop], add_special_tokens=False)
        for token, piece, (start, end) in zip(found.ids, found.tokens, found.offsets, strict=True):
            start, end = offset + start, offset + end
            if description.word_pieces:
                continues = len(piece) != end - start
            else:
                continues = start > 0 and " " not in text[start - 1 : start + 1]
            yield token, start, end, continues and token != description.unknown_id
        offset = stop
