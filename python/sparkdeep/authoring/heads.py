"""Which models of transformers and sentence-transformers `convert` accepts.

A head is the part of a model that turns an encoder's vectors into the answer to a task. Those
listed here are converted. Any other is refused by name, since its answers would be dropped or
taken for class scores. Only names and configurations are read, so no weights are needed.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sparkdeep.errors import ModelError

_SUPPORTED = "convert takes classifiers, embedding models, detectors, rerankers and taggers."
_NO_HEAD = re.compile(r"(?!.*(For[A-Z]|Head))\w+Model")
_PRETRAINING_HEAD = re.compile(r"\w+For(MaskedLM|PreTraining)|(XLM|Flaubert)WithLMHeadModel")
_PRETRAINING_WEIGHTS = re.compile(r"\bcls\.|lm_head|vocab_|predictions|pooler|position_ids")
_TEXT_CLASSIFIER = re.compile(r"\w+ForSequenceClassification")
# A live model is exported whole, so these heads are converted along with their encoders.
_LIVE_HEAD = re.compile(r"\w+(ForImageClassification\w*|ModelWithProjection|Backbone)")
_IMAGE_HEAD = re.compile(r"\w+For(ImageClassification\w*|ObjectDetection)")
_TWO_TOWERS = ("CLIPModel", "SiglipModel", "MetaClip2Model")
_NOT_ENCODERS = ("text_config", "vocab_size", "decoder", "num_queries", "num_frames")
_MODULES_AFTER_TRANSFORMER = ("Pooling", "Dense", "Normalize", "LayerNorm", "Dropout", "CNN")
_TASKS_ON_PAIRS = ("mnli", "mrpc", "qnli", "qqp", "rte", "snli", "stsb", "sts-b", "wnli", "xnli")
_TAGGER = re.compile(r"\w+ForTokenClassification")
# Many rerankers have the files of a plain language model or classifier, and only their name tells.
_RERANKER_NAME = re.compile("rerank|cross-?encoder", re.IGNORECASE)
_CROSS_ENCODER_MARKS = ("sbert_ce_default_activation_function", "sentence_transformers")


def unsupported(name: str, what: str) -> ModelError:
    return ModelError(f"{name} is {what}. That is not supported yet: {_SUPPORTED}")


def check_hub_name(repository: str) -> None:
    if "splade" in repository.lower():  # Its files are those of a plain language model.
        raise unsupported(repository, "a sparse encoder")


def check_sentence_transformer(name: str, kind: str, modules: Sequence[str]) -> None:
    """`kind` is the name of the model's class, and `modules` has the full names of its parts'."""
    if kind not in ("SentenceTransformer", "CrossEncoder"):
        raise unsupported(name, f"a {kind} of sentence-transformers")
    short = [module.rpartition(".")[2] for module in modules]
    for place, module in enumerate(modules):
        later = _MODULES_AFTER_TRANSFORMER if kind == "SentenceTransformer" else ()
        allowed = later if place else ("Transformer",)
        if not module.startswith("sentence_transformers.") or short[place] not in allowed:
            raise unsupported(name, f"a {kind} with the module {module}")
    if kind == "SentenceTransformer" and "Pooling" not in short:
        raise ModelError(f"{name} gives a vector for each token. Add a Pooling module to it.")


def text_kind(
    name: str,
    config: Any,
    takes_text: bool,
    hub_name: str,
    scores_described: bool,
    is_of_pairs: bool,
) -> str:
    """What a transformers checkpoint is: `encoder`, `tagger`, `classifier`, a classifier of
    `pairs`, or a `cross-encoder`.

    `scores_described` is whether the user passed `labels` or `activation`, and `is_of_pairs`
    whether it is known from elsewhere to take two texts.
    """
    kinds = config.architectures or []
    is_of_pairs = is_of_pairs or bool(_RERANKER_NAME.search(hub_name))
    others = () if is_of_pairs else (_TAGGER, _NO_HEAD, _PRETRAINING_HEAD)
    for kind in kinds or ["model that does not name its class"] * is_of_pairs:
        if not takes_text or not any(each.fullmatch(kind) for each in (_TEXT_CLASSIFIER, *others)):
            raise unsupported(name, f"a {kind}{' for pairs of texts' * is_of_pairs}")
    if not takes_text:
        raise unsupported(name, f"a model of the type {config.model_type}")
    if any(map(_TAGGER.fullmatch, kinds)):
        return "tagger"
    if not any(map(_TEXT_CLASSIFIER.fullmatch, kinds)):
        return "encoder"
    if not (is_of_pairs or _takes_pairs(config, scores_described)):
        return "classifier"
    is_marked = any(hasattr(config, mark) for mark in _CROSS_ENCODER_MARKS)
    return "cross-encoder" if is_marked or config.num_labels == 1 else "pairs"


def entailment_index(labels: Sequence[str]) -> int | None:
    found = (i for i, label in enumerate(labels) if re.match("entail(ment|s|ed)?$", label.lower()))
    return next(found, None)


def takes_images(config: Mapping[str, Any]) -> bool:
    """From a checkpoint's `config.json`."""
    kinds = config.get("architectures") or []
    marks = {"vision_config", "num_channels", "image_size", "backbone_config"}
    return any(map(_IMAGE_HEAD.fullmatch, kinds)) or not marks.isdisjoint(config)


def vision_kind(name: str, config: Any) -> str:
    """`classifier`, `detector`, `encoder` or `image-text`."""
    kind = (config.architectures or ["model that does not name its class"])[0]
    if kind.endswith("ObjectDetection") and hasattr(config, "text_config"):
        raise unsupported(name, f"a {kind}, which looks for what a text describes")
    if found := _IMAGE_HEAD.fullmatch(kind):
        return "detector" if found[1] == "ObjectDetection" else "classifier"
    if kind in _TWO_TOWERS:
        return "image-text"
    if _NO_HEAD.fullmatch(kind) and not any(hasattr(config, part) for part in _NOT_ENCODERS):
        return "encoder"
    raise unsupported(name, f"a {kind}")


def activation_of(config: Any) -> str:
    """What a transformers classifier's scores still need."""
    if config.problem_type == "regression":
        return "none"
    several = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return "sigmoid" if several else "softmax"


def check_live_model(name: str, model: Any, scores_described: bool) -> None:
    """Checks a PyTorch module that is to take images or text, if its class is from transformers."""
    kinds = (kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers."))
    kind = next((kind.__name__ for kind in kinds), None)
    if kind is None or _NO_HEAD.fullmatch(kind) or _LIVE_HEAD.fullmatch(kind):
        return
    if _TEXT_CLASSIFIER.fullmatch(kind):
        if _takes_pairs(model.config, scores_described):
            raise _needs_folder("a model of pairs of texts", "tokenizer")
    elif _TAGGER.fullmatch(kind):
        raise _needs_folder(f"a {kind}", "tokenizer")
    elif _PRETRAINING_HEAD.fullmatch(kind):
        raise ModelError(f"This is a {kind}. To embed with its encoder, convert its base_model.")
    elif kind.endswith("ForObjectDetection"):
        raise _needs_folder(f"a {kind}", "image processor")
    elif hasattr(model, "base_model"):  # Whole models have it, and single layers do not.
        raise unsupported("This model", f"a {kind}")


def check_weights(name: str, config: Any, missing: Sequence[str], unused: Sequence[str]) -> None:
    """transformers only warns of weights that a checkpoint lacks, and of those that it drops."""
    if missing:
        raise ModelError(
            f"{name} has no weights for {_some(missing)}, so they would be random. Convert a "
            "checkpoint that was saved with them, after training."
        )
    head = [key for key in unused if not _PRETRAINING_WEIGHTS.search(key)]
    if head and not config.architectures:
        raise ModelError(
            f"{name} has a head ({_some(head)}), but its config.json does not say which. Name the "
            "model's class there, in 'architectures'."
        )


def _some(keys: Sequence[str]) -> str:
    return ", ".join(sorted(keys)[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")


def _needs_folder(what: str, companion: str) -> ModelError:
    return ModelError(
        f"This is {what}. Save it and its {companion} with save_pretrained, and convert that "
        "folder."
    )


def _takes_pairs(config: Any, scores_described: bool) -> bool:
    """Models of pairs have the same class as classifiers. One unnamed score is a reranker's."""
    labels = [str(label) for label in config.id2label.values()]
    return (
        entailment_index(labels) is not None
        or str(getattr(config, "finetuning_task", None)).lower() in _TASKS_ON_PAIRS
        or any(hasattr(config, mark) for mark in _CROSS_ENCODER_MARKS)
        or (labels == ["LABEL_0"] and not config.problem_type and not scores_described)
    )
