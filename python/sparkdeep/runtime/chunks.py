"""Splits a text into chunks that fit a model. Scala's `Chunker` takes the same steps.

A block of the text is tokenized once, to see about how far a chunk can reach. A piece of text can
have other tokens by itself than in its place, so each chunk is then counted as the model will.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from sparkdeep.models.constants import constant
from sparkdeep.runtime.breaks import Breaks
from sparkdeep.runtime.tokens import as_text


class Chunker:
    """`max_tokens` includes the special tokens, and whichever of `prompts` is used."""

    def __init__(
        self, tokenizer: Any, prompts: Sequence[str], max_tokens: int, overlap: int
    ) -> None:
        self._tokenizer, self._max_tokens, self._overlap = tokenizer, max_tokens, overlap
        self._prompts = sorted(prompts, key=self._count, reverse=True)
        self.room = max_tokens - self._count(self._prompts[0])  # For the text's own tokens.

    def chunks(self, data: bytes) -> Iterator[dict[str, Any]]:
        """`text`, `start` and `end`."""
        block, offset, covered = "", 0, 0  # `covered` is where the last chunk ended in the block.
        for piece, is_last in _pieces(data):
            block += piece
            found = self._tokenizer.encode(block, add_special_tokens=False)
            starts, breaks, start = [each[0] for each in found.offsets], Breaks(block), 0
            # What is left of a block waits for the next piece, unless it is enough for a chunk.
            while covered < len(block) and (
                is_last
                or start < len(block) // 2
                or len(starts) - bisect_left(starts, start) > self.room + _spare()
            ):
                end = self._end(block, starts, breaks, start, covered, is_last)
                if end is None:  # The overlap leaves no room.
                    start = covered
                    continue
                yield {"text": block[start:end], "start": offset + start, "end": offset + end}
                start, covered = self._next_start(starts, breaks, start, end), end
            block, offset, covered = block[start:], offset + start, covered - start

    def _end(
        self, block: str, starts: list[int], breaks: Breaks, start: int, after: int, is_last: bool
    ) -> int | None:
        """Where the chunk from `start` ends, which is past `after`. `starts` are the tokens'."""
        beyond = bisect_left(starts, start) + self.room
        limit = max(starts[beyond], after + 1) if beyond < len(starts) else len(block)
        while True:
            end = limit if is_last and limit == len(block) else breaks.best(after, limit)
            excess = self._excess(block[start:end])
            if excess <= 0:
                return end
            if end == after + 1:  # One character with more tokens than fit is a chunk even so.
                return end if start == after else None
            earlier = bisect_left(starts, end) - excess
            limit = starts[earlier] if earlier >= 0 else after
            limit = limit if after < limit < end else (after + end) // 2

    def _next_start(self, starts: list[int], breaks: Breaks, start: int, end: int) -> int:
        if self._overlap == 0 or not starts:
            return end
        earliest = starts[max(bisect_left(starts, end) - self._overlap, 0)]
        return breaks.first_word(max(earliest, start + 1), end)

    def _excess(self, text: str) -> int:
        """How many tokens too many. Shorter prompts matter only if the longest only just fits."""
        excess = self._count(self._prompts[0] + text) - self._max_tokens
        others = self._prompts[1:] if -_spare() < excess <= 0 else []
        return max([excess, *(self._count(prompt + text) - self._max_tokens for prompt in others)])

    def _count(self, text: str) -> int:
        return len(self._tokenizer.encode(text))


def _spare() -> int:
    return constant("chunks.spare_tokens")


def _pieces(data: bytes) -> Iterator[tuple[str, bool]]:
    """The text, cut between characters, and whether each piece is the last."""
    start = 0
    while start < len(data):
        end = start + constant("chunks.piece_bytes")
        if end < len(data):
            end = next((at for at in range(end, end - 4, -1) if data[at] & 0xC0 != 0x80), end)
        yield as_text(data[start:end]), end >= len(data)
        start = end
