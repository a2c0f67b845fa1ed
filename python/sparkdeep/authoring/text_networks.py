"""Text models as PyTorch modules from token ids to scores and features, ready to be exported."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from sparkdeep.authoring import from_torch
from sparkdeep.authoring.describe import without_defaults
from sparkdeep.encoders.tokens import IDS, MASK, PROMPT_MASK
from sparkdeep.errors import ModelError
from sparkdeep.models.description import MAX_TOKENS, TOKENIZER
from sparkdeep.runtime.signature import Tensor

_EXAMPLE_TEXT = "This is a short example of a text, in a few words."


class TextNetwork(from_torch.Network):
    """It takes token ids and their mask, so that texts can be padded for a GPU.

    `fields` is its description, in which the user's `settings` replace the model's own. `inputs`
    names what the graph takes. Where a method takes `texts`, that is one text, or for a model of
    pairs two.
    """

    def __init__(
        self, net: Any, tokenizer: Any, max_length: int, prompt: str, settings: Mapping[str, Any]
    ) -> None:
        super().__init__(net.cpu().float().eval())
        self.tokenizer, self.inputs = tokenizer, [IDS, MASK]
        own = {
            "max_length": min(max_length, _learned_positions(net), MAX_TOKENS),
            "truncation_side": tokenizer.truncation_side,
            "prompt": prompt,
        }
        chosen = {key: own[key] if settings.get(key) is None else settings[key] for key in own}
        tokenizer.truncation_side, self.prompt = chosen["truncation_side"], chosen["prompt"]
        self.fields: dict[str, Any] = without_defaults(chosen)
        self.fields["padding_id"] = tokenizer.pad_token_id or 0

    def run_text(self, texts: Sequence[str], max_length: int) -> list[Tensor]:
        """Each output for one row, as the model's own library computes it."""
        raise NotImplementedError

    def tokenize(self, texts: Sequence[str], max_length: int) -> Any:
        options = {"truncation": True, "max_length": max_length, "return_tensors": "pt"}
        return self.tokenizer(self.prompt + texts[0], *texts[1:], **options)

    def examples(self) -> list[Tensor]:
        """Two rows for each input. The ids have the special tokens that some heads look for."""
        ids = self.tokenize([_EXAMPLE_TEXT], self.fields["max_length"])[IDS][0].tolist()
        rows = np.array([ids, [ids[0], *reversed(ids[1:-1]), ids[-1]]])
        values = {IDS: rows, MASK: np.ones_like(rows)}
        return [values.get(name, 0 * rows) for name in self.inputs]

    def save_tokenizer(self, folder: Path) -> None:
        if not self.tokenizer.is_fast:
            raise ModelError("The model's tokenizer is not one of Hugging Face's tokenizers.")
        tokenizer = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.save(str(folder / TOKENIZER), pretty=False)


def _learned_positions(net: Any) -> int:
    """How many tokens the model has position vectors for.

    RoBERTa and its relatives number positions from after the padding index, so of their 514
    vectors, 512 serve for tokens.
    """
    counts = [
        table.num_embeddings - (0 if table.padding_idx is None else table.padding_idx + 1)
        for name, table in net.named_modules()
        if name.endswith(".position_embeddings") and isinstance(table, torch.nn.Embedding)
    ]
    return int(min(counts, default=MAX_TOKENS))


class Embedding(TextNetwork):
    """A `SentenceTransformer`, which this class changes and so must have to itself."""

    def __init__(self, net: Any, settings: Mapping[str, Any]) -> None:
        prompt = net.prompts.get(net.default_prompt_name) or ""
        super().__init__(net, net.tokenizer, net.max_seq_length, prompt, settings)
        net[0].auto_model.config.use_cache = False
        if self.tokenizer.pad_token is None:  # `encode` insists on one, even for a single text.
            self.tokenizer.pad_token = self.tokenizer.eos_token
        if not all(getattr(module, "include_prompt", True) for module in net):
            self.inputs.append(PROMPT_MASK)
        # Unit length is left to the description, so that `normalize=False` has an effect. But
        # `truncate_dim` cuts a vector after it is normalized, so then the graph does both.
        unit = type(net[-1]).__name__ == "Normalize" and net.truncate_dim is None
        self._steps = list(net)[1 : len(net) - unit]
        self.fields |= {"features": "features", "normalize": unit}
        if any(net.prompts.values()):  # The library gives every model two that are empty.
            self.fields["prompts"] = {name: text or "" for name, text in net.prompts.items()}

    def named(self, *inputs: Any) -> dict[str, Any]:
        values = {
            "token_embeddings": self.net[0].auto_model(inputs[0], attention_mask=inputs[1])[0],
            "attention_mask": inputs[1],
        }
        for step in self._steps:
            if not getattr(step, "include_prompt", True):
                values = _pooled_without_prompt(step, values, inputs[2])
            else:
                values = step(values)
        vectors, width = values["sentence_embedding"], self.net.truncate_dim
        return {"features": vectors if width is None else vectors[:, :width]}

    def run_text(self, texts: Sequence[str], max_length: int) -> list[Tensor]:
        self.net.max_seq_length = max_length
        return [np.asarray(self.net.encode(texts[0], prompt=self.prompt, show_progress_bar=False))]


def _pooled_without_prompt(pooling: Any, values: dict[str, Any], prompt_mask: Any) -> Any:
    """The module's own way of leaving out the prompt has branches, which cannot be exported."""
    pooling._exclude_prompt_from_mask = lambda mask, _: mask * (1 - prompt_mask)
    try:
        return pooling(values | {"prompt_length": 1})
    finally:
        del pooling._exclude_prompt_from_mask
