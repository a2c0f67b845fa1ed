"""What a user would write for text without sparkdeep. A row's answer is a list of floats."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

QUERY = "How are exceptions handled?"
LABELS = ["syntax", "types", "errors"]
RUN_TOKENS = 256


class Model(NamedTuple):
    name: str
    repository: str
    task: str  # embedding, reranking, tagging or entailment
    max_length: int


@functools.cache
def export(model: Model, folder: Path) -> Path:
    """With PyTorch's optimizing ONNX exporter, and beside it the tokenizer."""
    import torch
    import transformers

    head = {"embedding": "", "tagging": "ForTokenClassification"}
    auto = getattr(transformers, f"AutoModel{head.get(model.task, 'ForSequenceClassification')}")
    net = auto.from_pretrained(model.repository, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.repository)
    example = tokenizer(["a few words"] * 2, ["more"] * 2, return_tensors="pt")

    class First(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, *inputs: Any) -> Any:
            named = dict(zip(example, inputs, strict=True))
            if model.task != "entailment":
                return self.net(**named)[0]
            vectors = self.net.model(**named, use_cache=False)[0]  # BART's head does not export.
            last = named["attention_mask"].sum(1) - 1
            return self.net.classification_head(vectors[torch.arange(last.shape[0]), last])

    graph, free = folder / model.repository / "model.onnx", {0: "batch", 1: "tokens"}
    tokenizer.save_pretrained(graph.parent)
    options = {"dynamic_shapes": ((free,) * len(example),), "input_names": list(example)}
    torch.onnx.export(First().eval(), tuple(example.values()), graph, verbose=False, **options)
    return graph


@functools.cache
def session(graph: Path) -> Any:
    """With the options that sparkdeep's Python backend has."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, disabled_optimizers=["SkipLayerNormFusion"])


@functools.cache
def _tokenizer(graph: Path, max_length: int) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(graph.with_name("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_length)
    return tokenizer


def _outputs(graph: Path, encodings: list[Any]) -> list[Any]:
    """They run in order of length, so that little is padded, and in runs that fit the cache."""
    model, outputs = session(graph), list[Any]([None] * len(encodings))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    order = sorted(range(len(encodings)), key=lambda row: -len(encodings[row]))
    while order:
        length = len(encodings[order[0]])
        rows, order = order[: (size := max(RUN_TOKENS // length, 1))], order[size:]
        for row in rows:
            encodings[row].pad(length)
        feeds = {
            each.name: np.array([getattr(encodings[row], fields[each.name]) for row in rows])
            for each in model.get_inputs()
        }
        for row, output in zip(rows, model.run(None, feeds)[0], strict=True):
            outputs[row] = output
    return outputs


def _softmax(logits: Any) -> Any:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _spans(logits: Any, tokens: Any) -> list[float]:
    """Each one's start, end and probability. Class 0 is outside, and an odd one begins a span."""
    chances, spans, last = _softmax(logits), list[Any](), 0
    classes = chances.argmax(axis=1).tolist()
    for place, (piece, (start, end)) in enumerate(zip(tokens.tokens, tokens.offsets, strict=True)):
        kind = classes[place]
        if start == end or piece.startswith("##"):
            if last and end:
                spans[-1][1] = end
            continue
        if kind % 2 or (kind and (kind + 1) // 2 != (last + 1) // 2):
            spans.append([start, end, []])
        if last := kind:
            spans[-1][1] = end
            spans[-1][2].append(chances[place, kind])
    return [value for start, end, each in spans for value in (start, end, np.mean(each))]


def tuned(model: Model, graph: Path) -> Column:
    def answers(texts: list[str]) -> Any:
        tokenizer = _tokenizer(graph, model.max_length)
        if model.task == "reranking":
            return _outputs(graph, tokenizer.encode_batch_fast([(QUERY, text) for text in texts]))
        if model.task == "entailment":
            pairs = [(text, f"This example is {label}.") for text in texts for label in LABELS]
            logits = np.stack(_outputs(graph, tokenizer.encode_batch_fast(pairs)))
            return list(_softmax(logits[:, -1].reshape(len(texts), -1)))
        if model.task == "tagging":
            encodings = tokenizer.encode_batch(texts)
            return list(map(_spans, _outputs(graph, encodings), encodings))
        encodings = tokenizer.encode_batch_fast(texts)
        lengths = list(map(len, encodings))
        means = [
            y[:n].mean(axis=0) for y, n in zip(_outputs(graph, encodings), lengths, strict=True)
        ]
        return [mean / np.linalg.norm(mean) for mean in means]

    def run(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for batch in batches:
            rows = [np.asarray(row, np.float32) for row in answers(batch.to_pylist())]
            yield pa.array(rows, pa.list_(pa.float32()))

    return F.arrow_udf(run, "array<float>")("x")  # type: ignore[attr-defined,no-any-return]


def recipe(model: Model) -> Column:
    """`predict_batch_udf`, with the model's own library. It gives only a number for each row."""

    def make() -> Any:
        from sentence_transformers import CrossEncoder, SentenceTransformer
        from transformers import pipeline

        if model.task == "embedding":
            embedder = SentenceTransformer(model.repository)
            return lambda texts: embedder.encode(list(texts))[:, 0]
        if model.task == "reranking":
            reranker = CrossEncoder(model.repository)
            return lambda texts: reranker.predict([(QUERY, text) for text in texts])
        options: dict[str, Any] = {"aggregation_strategy": "first"}
        task = "token-classification"
        if model.task == "entailment":
            task, options = "zero-shot-classification", {"candidate_labels": LABELS}
        answer = pipeline(task, model.repository)
        return lambda texts: np.array(list(map(len, answer(list(texts), **options))), np.float32)

    return predict_batch_udf(make, return_type=T.FloatType(), batch_size=1024)("x")
