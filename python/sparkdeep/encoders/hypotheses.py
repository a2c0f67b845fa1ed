"""A text beside a sentence for each of the user's labels, for an entailment model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdeep.encoders.encoder import Pace
from sparkdeep.encoders.tokens import TokenEncoder
from sparkdeep.errors import InputError
from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.runtime.signature import Tensor
from sparkdeep.runtime.tokens import TokenizedRow, tokenize


class HypothesesEncoder(TokenEncoder):
    """A label's score is that of the class `entailment`. A sole label has no others to compete
    with, so, as in transformers, its score is by how much entailment beats contradiction."""

    splits_rows = True

    def __init__(self, hypotheses: Sequence[str], entailment: int) -> None:
        self._hypotheses, self._entailment = hypotheses, entailment

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        most = max(constant("text.max_batch") // len(self._hypotheses), 1)
        return min(super().next_batch_size(previous, pace, on_gpu), most)

    def tokenized(
        self, texts: Sequence[bytes], tokenizer: Any, description: Description
    ) -> TokenizedRow:
        pairs = []
        for sentence in self._hypotheses:
            if len(tokenizer.encode("", sentence)) >= description.max_length:
                raise InputError(f"The label in '{sentence:.80}' leaves no room for a text.")
            pair = [texts[0], sentence.encode(errors="replace")]
            pairs.append(tokenize(pair, tokenizer, description, keeps_second=True))
        return TokenizedRow(pairs)

    def joined(self, parts: Sequence[Tensor], note: Any) -> Tensor:
        scores = np.stack(parts).astype(np.float32)
        contradiction = scores[:, 0 if self._entailment else -1]
        return scores[:, self._entailment] - (contradiction if len(parts) == 1 else np.float32(0))
