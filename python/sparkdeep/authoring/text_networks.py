"""Text models as PyTorch modules from token ids to scores and features, ready to be exported."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from sparkdeep.authoring import from_torch, heads
from sparkdeep.authoring.describe import without_defaults
from sparkdeep.authoring.labels import label_list
from sparkdeep.errors import ModelError
from sparkdeep.models.description import MAX_TOKENS, TOKENIZER
from sparkdeep.runtime.signature import Tensor

_EXAMPLE_TEXT = "This is a short example of a text, in a few words."
_NO_TOKEN = -1


class TextNetwork(from_torch.Network):
    """It takes token ids and their mask, so that texts can be padded for a GPU.

    `fields` is its description, in which the user's `settings` replace the model's own.
    """

    def __init__(
        self, net: Any, tokenizer: Any, max_length: int, prompt: str, settings: Mapping[str, Any]
    ) -> None:
        super().__init__(net.cpu().float().eval())
        self.tokenizer = tokenizer
        own = {
            "max_length": min(max_length, _learned_positions(net), MAX_TOKENS),
            "truncation_side": tokenizer.truncation_side,
            "prompt": prompt,
        }
        chosen = {key: own[key] if settings.get(key) is None else settings[key] for key in own}
        tokenizer.truncation_side, self.prompt = chosen["truncation_side"], chosen["prompt"]
        self.fields: dict[str, Any] = without_defaults(chosen)
        self.fields["padding_id"] = tokenizer.pad_token_id or 0

    def run_text(self, text: str, max_length: int) -> list[Tensor]:
        """Each output for one text, as the model's own library computes it."""
        raise NotImplementedError

    def tokenize(self, text: str, max_length: int) -> Any:
        options = {"truncation": True, "max_length": max_length, "return_tensors": "pt"}
        return self.tokenizer(self.prompt + text, **options)

    def examples(self) -> list[Tensor]:
        """Two rows of ids, with the special tokens that some heads look for, and their mask."""
        ids = self.tokenize(_EXAMPLE_TEXT, self.fields["max_length"])["input_ids"][0].tolist()
        rows = np.array([ids, [ids[0], *reversed(ids[1:-1]), ids[-1]]])
        return [rows, np.ones_like(rows)]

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
        self._prompt_tokens = net.preprocess(["a"], prompt=self.prompt).get("prompt_length", 0)
        # Unit length is left to the description, so that `normalize=False` has an effect. But
        # `truncate_dim` cuts a vector after it is normalized, so then the graph does both.
        unit = type(net[-1]).__name__ == "Normalize" and net.truncate_dim is None
        self._steps = [_exportable(module) for module in list(net)[1 : len(net) - unit]]
        self.fields |= {"features": "features", "normalize": unit}

    def named(self, *inputs: Any) -> dict[str, Any]:
        values = {
            "token_embeddings": self.net[0].auto_model(inputs[0], attention_mask=inputs[1])[0],
            "attention_mask": inputs[1],
            "prompt_length": self._prompt_tokens,
        }
        for step in self._steps:
            values = step(values)
        vectors, width = values["sentence_embedding"], self.net.truncate_dim
        return {"features": vectors if width is None else vectors[:, :width]}

    def run_text(self, text: str, max_length: int) -> list[Tensor]:
        self.net.max_seq_length = max_length
        return [np.asarray(self.net.encode(text, prompt=self.prompt, show_progress_bar=False))]


def _exportable(module: Any) -> Any:
    """Pooling that leaves out the prompt branches on the padding, which cannot be exported."""
    if getattr(module, "include_prompt", True):
        return module
    pooling = copy.copy(module)
    pooling._exclude_prompt_from_mask = lambda mask, count: mask * (mask.cumsum(1) > count)
    return pooling


class Classification(TextNetwork):
    """A sequence classifier. Its features are the last layer's vector that its head reads."""

    def __init__(self, net: Any, tokenizer: Any, settings: Mapping[str, Any]) -> None:
        config = net.config
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet states -1 for no limit.
        length = min(tokenizer.model_max_length, positions if positions > 0 else MAX_TOKENS)
        super().__init__(net, tokenizer, length, "", settings)
        config.use_cache = False
        if getattr(config, "pad_token_id", None) is None:  # Decoders take no batch without one.
            config.pad_token_id = _NO_TOKEN
        self._pool = self._pooling_of_head()
        self.fields |= {
            "scores": "scores",
            "features": "features" if self._pool else None,
            "activation": heads.activation_of(config),
            "labels": label_list(config.id2label),
        }

    def named(self, *inputs: Any) -> dict[str, Any]:
        return self._outputs(input_ids=inputs[0], attention_mask=inputs[1])

    def run_text(self, text: str, max_length: int) -> list[Tensor]:
        with torch.no_grad():
            outputs = self._outputs(**self.tokenize(text, max_length))
        return [output[0].numpy() for output in outputs.values()]

    def _outputs(self, **inputs: Any) -> dict[str, Any]:
        scores, vectors = self._scores_and_vectors(**inputs)
        if self._pool is None:
            return {"scores": scores}
        return {"scores": scores, "features": self._pool(vectors, inputs["input_ids"])}

    def _scores_and_vectors(self, **inputs: Any) -> tuple[Any, Any]:
        result = self.net(**inputs, output_hidden_states=True, return_dict=True)
        layers = result.get("decoder_hidden_states") or result.hidden_states
        return result.logits, layers[-1]

    def _pooling_of_head(self) -> Callable[[Any, Any], Any] | None:
        """Finds the tokens that the head reads: those on whose vectors the scores depend.

        BERT reads the first, a decoder the last, and some models the mean of all. A model that
        does none of these gets no features.
        """
        ids = torch.tensor(self.examples()[0][:1])
        with torch.enable_grad():
            scores, vectors = self._scores_and_vectors(input_ids=ids)
            (gradient,) = torch.autograd.grad(scores[0, 0], vectors, allow_unused=True)
        read = [] if gradient is None else gradient[0].any(dim=1).nonzero()[:, 0].tolist()
        if read == [0]:
            return lambda vectors, _: vectors[:, 0]
        if read == self._last_position(ids).tolist():
            return lambda vectors, ids: vectors[
                torch.arange(ids.shape[0]), self._last_position(ids)
            ]
        if len(read) == ids.shape[1]:
            return lambda vectors, _: vectors.mean(dim=1)
        return None

    def _last_position(self, ids: Any) -> Any:
        """Decoders pass over the padding token, which a text or its tokenizer may end with."""
        return (torch.arange(ids.shape[1]) * (ids != self.net.config.pad_token_id)).argmax(dim=1)
