"""transformers' text models that have a head, as PyTorch modules that are ready to be exported."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from sparkdeep.authoring import heads
from sparkdeep.authoring.labels import label_list
from sparkdeep.authoring.text_networks import TextNetwork
from sparkdeep.encoders.tokens import TYPES
from sparkdeep.models.description import MAX_TOKENS
from sparkdeep.runtime.signature import Tensor

_NO_TOKEN = -1
_ACTIVATIONS = {"Identity": "none", "Sigmoid": "sigmoid"}


class _WithHead(TextNetwork):
    def __init__(
        self, net: Any, tokenizer: Any, settings: Mapping[str, Any], prompt: str = ""
    ) -> None:
        config = net.config
        positions = getattr(config, "max_position_embeddings", -1)  # XLNet states -1 for no limit.
        length = min(tokenizer.model_max_length, positions if positions > 0 else MAX_TOKENS)
        super().__init__(net, tokenizer, length, prompt, settings)
        config.use_cache = False
        if getattr(config, "pad_token_id", None) is None:  # Decoders take no batch without one.
            config.pad_token_id = _NO_TOKEN


class Classification(_WithHead):
    """A sequence classifier. Its features are the last layer's vector that its head reads."""

    def __init__(self, net: Any, tokenizer: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(net, tokenizer, settings)
        config = net.config
        self._pool = self._pooling_of_head()
        self.fields |= {
            "scores": "scores",
            "features": "features" if self._pool else None,
            "activation": heads.activation_of(config),
            "labels": label_list(config.id2label),
        }

    def named(self, *inputs: Any) -> dict[str, Any]:
        return self._outputs(input_ids=inputs[0], attention_mask=inputs[1])

    def run_text(self, texts: Sequence[str], max_length: int) -> list[Tensor]:
        with torch.no_grad():
            outputs = self._outputs(**self.tokenize(texts, max_length))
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


class PairClassification(_WithHead):
    """A sequence classifier of two texts, such as an entailment model."""

    def __init__(
        self, net: Any, tokenizer: Any, settings: Mapping[str, Any], prompt: str = ""
    ) -> None:
        super().__init__(net, tokenizer, settings, prompt)
        if TYPES in tokenizer("a", "b") and TYPES in inspect.signature(net.forward).parameters:
            self.inputs.append(TYPES)
        labels = label_list(net.config.id2label)
        self.fields |= {
            "input": "pair",
            "scores": "scores",
            "activation": heads.activation_of(net.config),
            "labels": labels,
        }

    def named(self, *inputs: Any) -> dict[str, Any]:
        named, net = dict(zip(self.inputs, inputs, strict=True)), self.net
        if not (hasattr(net, "classification_head") and hasattr(net, "model")):
            return {"scores": net(**named).logits}
        # BART's own way to its last end token needs as many of them in each row of a batch.
        ends = torch.arange(inputs[0].shape[1]) * (inputs[0] == net.config.eos_token_id)
        vectors = net.model(**named)[0][torch.arange(inputs[0].shape[0]), ends.argmax(dim=1)]
        return {"scores": net.classification_head(vectors)}

    def run_text(self, texts: Sequence[str], max_length: int) -> list[Tensor]:
        tokens = self.tokenize(texts, max_length)
        with torch.no_grad():
            return [self.net(**{name: tokens[name] for name in self.inputs}).logits[0].numpy()]


class CrossEncoding(PairClassification):
    """A `CrossEncoder`, which this class changes and so must have to itself."""

    def __init__(self, encoder: Any, settings: Mapping[str, Any]) -> None:
        prompt = encoder.prompts.get(encoder.default_prompt_name) or ""
        super().__init__(encoder.model, encoder.tokenizer, settings, prompt)
        # As an attribute, it would be exported with this module.
        self._encoder: Callable[[], Any] = lambda: encoder
        if encoder.num_labels == 1:
            activation = type(encoder.activation_fn).__name__
            if activation not in _ACTIVATIONS:
                raise heads.unsupported("This model", f"a CrossEncoder that ends in {activation}")
            self.fields["activation"] = _ACTIVATIONS[activation]

    def run_text(self, texts: Sequence[str], max_length: int) -> list[Tensor]:
        encoder = self._encoder()
        encoder.max_seq_length = max_length
        options = {"activation_fn": torch.nn.Identity(), "show_progress_bar": False}
        return [np.ravel(encoder.predict([tuple(texts)], prompt=self.prompt, **options))]


class Tagging(_WithHead):
    """A token classifier. `word_pieces` and `unknown_id` are how its pipeline finds words."""

    def __init__(self, net: Any, tokenizer: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(net, tokenizer, settings)
        pieces = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
        self.fields |= {
            "word_pieces": bool(getattr(pieces, "continuing_subword_prefix", None)),
            "unknown_id": tokenizer.unk_token_id,
            "spans": "scores",
            "labels": label_list(net.config.id2label),
        }

    def named(self, *inputs: Any) -> dict[str, Any]:
        return {"scores": self.net(input_ids=inputs[0], attention_mask=inputs[1]).logits}
