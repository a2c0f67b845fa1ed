"""A loaded text model. Texts run with those of their own length, so that nothing is padded."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from tokenizers import Tokenizer

from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.content_model import ContentModel, RawOutputs
from sparkdeep.runtime.onnx_model import Feeds, Tensor
from sparkdeep.runtime.signature import Signature

IDS = "input_ids"
_INPUTS = (IDS, "attention_mask", "token_type_ids")
_BYTES_PER_TOKEN = 8
_CPU_TOKENS = 256  # More in one run would not fit the core's cache.
_GPU_TOKENS = 16384
_REPLACEMENTS = re.compile("\ufffd{2,}")


class TextModel(ContentModel):
    def __init__(self, stored: StoredModel, gpu: int | None, threads: int) -> None:
        super().__init__(stored, gpu, threads)
        assert self.description.tokenizing
        self._rule, self._gpu = self.description.tokenizing, gpu
        try:
            self._tokenizer = Tokenizer.from_file(str(stored.folder / self._rule.tokenizer))
        except Exception as error:  # It raises no subclass.
            raise ModelError(
                f"{self._rule.tokenizer} of {stored.name} is damaged: {error}"
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._rule.max_length)

    @staticmethod
    def needs(stored: StoredModel, signature: Signature) -> str | None:
        fits = any(spec.name == IDS for spec in signature.inputs) and all(
            spec.name in _INPUTS and spec.element in ("int32", "int64") and spec.row_shape == (-1,)
            for spec in signature.inputs
        )
        needed = "input_ids, and at most attention_mask and token_type_ids: integers of any length"
        return None if fits else needed

    def run(self, rows: Sequence[bytes]) -> list[RawOutputs | str]:
        encoded = [self._tokenize(text) for text in rows]
        results: list[RawOutputs | str] = ["the text has no tokens"] * len(rows)
        groups = defaultdict(list)
        for row, ids in enumerate(encoded):
            if ids:
                groups[len(ids)].append(row)
        for length, group in groups.items():
            step = max((_CPU_TOKENS if self._gpu is None else _GPU_TOKENS) // length, 1)
            for part in (group[start : start + step] for start in range(0, len(group), step)):
                feed = partial(self._feed, np.array([encoded[row] for row in part]))
                for row, raw in zip(part, self._infer(len(part), feed, step), strict=True):
                    results[row] = self._pool(raw, length)
        return results

    def _feed(self, ids: Tensor, part: slice) -> Feeds:
        return {
            spec.name: ids[part].astype(spec.dtype, copy=False)
            if spec.name == IDS
            else np.full(ids[part].shape, spec.name == "attention_mask", spec.dtype)
            for spec in self._onnx.signature.inputs
        }

    def _tokenize(self, data: bytes) -> list[int]:
        """Reads no more of a long text than gives `max_length` tokens, and stops between words."""
        limit = self._rule.max_length * _BYTES_PER_TOKEN
        while True:
            whole = len(data) <= limit
            space = -1 if whole else data.rfind(b" ", 0, limit)
            text = data[: space if space > limit // 2 else limit].decode(errors="replace")
            # Java and Python differ on how many replacements a run of bad bytes gets.
            ids: list[int] = self._tokenizer.encode(_REPLACEMENTS.sub("\ufffd", text)).ids
            if whole or len(ids) == self._rule.max_length:
                return ids
            limit *= 8

    def _pool(self, raw: RawOutputs, length: int) -> RawOutputs:
        if self._rule.pooling == "none" or not self.description.features:
            return raw
        if raw.features.size % length:
            raise ModelError(f"{self._name} has pooling, but no features for each token.")
        tokens = raw.features.reshape(length, -1)[: 1 if self._rule.pooling == "cls" else length]
        return raw._replace(features=tokens.mean(axis=0, dtype=np.float64).astype(np.float32))
