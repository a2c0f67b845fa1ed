"""Exports transformers' models of images: classifiers, encoders, detectors, and CLIP's kind."""

import json
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from sparkdeep.authoring import boxes, from_torch, heads
from sparkdeep.authoring.from_text import EXPORTABLE
from sparkdeep.authoring.image_processors import preprocessing_of
from sparkdeep.authoring.labels import label_list
from sparkdeep.authoring.source import Exported, Request
from sparkdeep.authoring.text_networks import TextNetwork
from sparkdeep.encoders.tokens import IDS, MASK
from sparkdeep.errors import ModelError
from sparkdeep.models.description import TOKENIZER
from sparkdeep.runtime.signature import Tensor

_CLASSES = {
    "classifier": "AutoModelForImageClassification",
    "detector": "AutoModelForObjectDetection",
    "encoder": "AutoModel",
    "image-text": "AutoModel",
}


@dataclass(frozen=True)
class Vision:
    """A model that is ready to be exported. `fields` is the description of `network`."""

    network: from_torch.Network
    fields: dict[str, Any]
    add_head: Any = None
    text_tower: "TextTower | None" = None

    def example(self) -> tuple[Tensor, list[int]]:
        """A batch, and its axes that take any length."""
        steps = self.fields["preprocessing"]
        if steps.get("crop_mode") == "fit":
            return np.zeros((2, 3, 160, 224), np.float32), [0, 2, 3]
        return np.zeros((2, *steps["input_size"]), np.float32), [0]


class _Outputs(from_torch.Network):
    def __init__(self, net: Any, pick: Any) -> None:
        super().__init__(net.eval())
        self._pick = pick

    def named(self, *inputs: Any) -> dict[str, Any]:
        return dict(self._pick(self.net, inputs[0]))


def from_vision(source: str, request: Request) -> Exported:
    model = vision_model(source, request.preprocessing)
    example, free = model.example()
    exported = from_torch.export(model.network, ["image"], [example], [free], request.graph)
    return replace(
        exported,
        examples=[example] if model.add_head else None,
        fields=model.fields,
        add_head=model.add_head,
        text_tower=model.text_tower and model.text_tower.export,
    )


def vision_model(source: str, preprocessing: Mapping[str, Any] | str | None = None) -> Vision:
    """From a folder or `owner/repo[@revision]`. No code of the model's is run."""
    name, _, revision = (source, "", "") if Path(source).exists() else source.partition("@")
    at: dict[str, Any] = {"revision": revision or None, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **at)
    kind = heads.vision_kind(source, config)
    own_steps = isinstance(preprocessing, Mapping) and "interpolation" in preprocessing
    processor = None if own_steps and kind != "detector" else _processor(name, at)
    steps = preprocessing if own_steps else preprocessing_of(name, processor)
    net, loaded = getattr(transformers, _CLASSES[kind]).from_pretrained(
        name, output_loading_info=True, **at, **EXPORTABLE
    )
    # An encoder that was saved without its pooler is read at its first token.
    unpooled = [key for key in loaded["missing_keys"] if kind == "encoder" and "pooler" in key]
    heads.check_weights(source, config, sorted(set(loaded["missing_keys"]) - set(unpooled)), [])
    fields: dict[str, Any] = {"input": "image", "preprocessing": steps}
    if kind == "classifier":
        fields |= {"scores": "scores", "activation": heads.activation_of(config)}
        network = _Outputs(net, lambda net, x: {"scores": net(x).logits})
        return Vision(network, fields | {"labels": label_list(config.id2label)})
    if kind == "detector":
        is_softmax = _detects_by_softmax(name, processor, config.num_labels)
        network = _Outputs(net, _logits_and_boxes)
        head = partial(boxes.add_query_head, is_softmax=is_softmax)
        return Vision(network, fields | {"labels": label_list(config.id2label)}, head)
    fields["features"] = "features"
    if kind == "encoder":
        return Vision(_Outputs(net, partial(_pooled, has_pooler=not unpooled)), fields)
    network = _Outputs(net, lambda net, x: {"features": net.get_image_features(x).pooler_output})
    fields |= {"normalize": True, "label_scale": net.logit_scale.exp().item()}
    return Vision(network, fields, text_tower=TextTower(net, name, at))


def _processor(name: str, at: Mapping[str, Any]) -> Any:
    try:
        return transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **at)
    except OSError:
        raise ModelError(
            f"{name} has no preprocessor_config.json, which says how to prepare its images. Save "
            "the image processor there with save_pretrained, or convert it with preprocessing."
        ) from None


def _logits_and_boxes(net: Any, pixels: Any) -> dict[str, Any]:
    result = net(pixels)
    return {"logits": result.logits, "pred_boxes": result.pred_boxes}


def _pooled(net: Any, pixels: Any, has_pooler: bool) -> dict[str, Any]:
    result = net(pixels)
    if has_pooler and result.get("pooler_output") is not None:
        return {"features": result.pooler_output.flatten(1)}
    if result.last_hidden_state.ndim != 3:
        raise ModelError("The encoder gives a map, and no vector for the whole image.")
    return {"features": result.last_hidden_state[:, 0]}


def _detects_by_softmax(name: str, processor: Any, classes: int) -> bool:
    """Asks the processor about a made-up answer, since each kind of detector has its own code."""
    logits = torch.full((1, 300, classes + 1), -30.0)
    logits[0, 0, 0], logits[0, 0, -1] = 2, 1
    made_up = SimpleNamespace(logits=logits, pred_boxes=torch.full((1, 300, 4), 0.5))
    (found,) = processor.post_process_object_detection(made_up, threshold=0.5)
    best = int(found["scores"].argmax())
    if found["boxes"][best].tolist() == [0.25, 0.25, 0.75, 0.75]:
        for is_softmax, margin in ((True, 1.0), (False, 2.0)):
            if abs(found["scores"][best] - torch.tensor(margin).sigmoid()) < 1e-4:
                return is_softmax
    raise heads.unsupported(name, "a detector whose boxes or scores are read in an unknown way")


class TextTower(TextNetwork):
    """SigLIP's needs texts that are padded to one length with no mask, as in its training."""

    def __init__(self, net: Any, name: str, at: Mapping[str, Any]) -> None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **at)
        config = net.config.text_config
        super().__init__(net, tokenizer, config.max_position_embeddings, "", {})
        self._source, self._at = name, at
        self._is_fixed = config.model_type.startswith("siglip")
        self.inputs = [IDS] if self._is_fixed else [IDS, MASK]
        self.fields |= {"input": "text", "features": "features", "normalize": True}
        if self._is_fixed:
            self.fields |= {"fixed_length": True}
            # Only the last token's vector is read, so the last layer's products need no other.
            last = net.text_model.encoder.layers[-1]
            for step in (last.self_attn.out_proj, last.mlp):
                step.register_forward_pre_hook(lambda _, inputs: inputs[0][:, -1:])

    def named(self, *inputs: Any) -> dict[str, Any]:
        named = dict(zip(self.inputs, inputs, strict=True))
        return {"features": self.net.get_text_features(**named).pooler_output}

    def run_text(self, texts: Sequence[str], max_length: int) -> list[Tensor]:
        padding = "max_length" if self._is_fixed else False
        options = {"truncation": True, "max_length": max_length, "return_tensors": "pt"}
        tokens = self.tokenizer(texts[0], padding=padding, **options)
        (vector,) = self.run([tokens[name].numpy() for name in self.inputs])[0]
        return [vector / np.linalg.norm(vector)]

    def save_tokenizer(self, folder: Path) -> None:
        if type(self.tokenizer).__name__ != "SiglipTokenizer":
            return super().save_tokenizer(folder)
        # This class is written in Python. The file that comes with it keeps some punctuation.
        file = Path(self._source, TOKENIZER)
        if not file.exists():
            file = Path(hf_hub_download(self._source, TOKENIZER, revision=self._at["revision"]))
        rules = json.loads(file.read_bytes())
        punctuation = {"Regex": f"[{re.escape(string.punctuation)}]"}
        first = {"type": "Replace", "pattern": punctuation, "content": ""}
        rules["normalizer"]["normalizers"].insert(0, first)
        return Tokenizer.from_str(json.dumps(rules)).save(str(folder / TOKENIZER), pretty=False)

    def export(self, request: Request) -> Exported:
        self.save_tokenizer(request.graph.parent)
        examples = self.examples()
        free = [[0, 1]] * len(examples)
        exported = from_torch.export(self, self.inputs, examples, free, request.graph)
        return replace(exported, examples=examples, fields=self.fields, run_text=self.run_text)
