"""Small real ONNX models of text, whose right answers are plain to see."""

import json
import shutil

import numpy as np
from tokenizers import Tokenizer

import sparkdeep
from tensors import write

TOKENIZER = sparkdeep.list_models(name="MiniLM")[0].packaged[-1]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def text_model(folder, graph, weights=(), tokenizer=TOKENIZER, **fields):
    write(folder / "model.onnx", graph, weights)
    shutil.copy(tokenizer, folder / "tokenizer.json")
    described = {"format_version": 1, "input": "text", "max_length": 8} | fields
    (folder / "sparkdeep.json").write_text(json.dumps(described))
    return folder


def echo(folder, **fields):
    """Its features are the ids of its tokens, and negative for the second text of a pair."""
    graph = """(int64[n, t] input_ids, int64[n, t] token_type_ids) => (float[n, t] y)
    { signs = Gather(table, token_type_ids)  ids = Mul(input_ids, signs)  y = Cast<to=1>(ids) }"""
    return text_model(folder, graph, {"table": np.array([1, -1])}, features="y", **fields)


def _table(width, rows):
    """A row for each token of the vocabulary: zeros, but for the words in `rows`."""
    words = Tokenizer.from_file(str(TOKENIZER))
    table = np.zeros((words.get_vocab_size(), width), np.float32)
    for word, row in rows.items():
        table[words.token_to_id(word)] = row
    return table


def overlap_counter(folder, weights=(1,), **fields):
    """Its scores are `weights` times the number of pairs of equal tokens in its two texts."""
    graph = """(int64[n, t] input_ids, int64[n, t] token_type_ids) => (float[n, k] y) {
        ids_down = Unsqueeze(input_ids, two)  ids_across = Unsqueeze(input_ids, one)
        types_down = Unsqueeze(token_type_ids, two)  types_across = Unsqueeze(token_type_ids, one)
        same = Equal(ids_down, ids_across)  apart = Less(types_down, types_across)
        both = And(same, apart)  counts = Cast<to=1>(both)
        by_token = ReduceSum<keepdims=0>(counts, two)  with_separator = ReduceSum(by_token, one)
        count = Sub(with_separator, unit)  y = Mul(count, weights) }"""
    values = {"one": np.array([1]), "two": np.array([2]), "unit": np.float32([1])}
    own = {"input": "pair", "max_length": 16, "scores": "y", "activation": "none", "labels": ["y"]}
    return text_model(folder, graph, values | {"weights": np.float32(weights)}, **own | fields)


def entailment(folder):
    labels = ["contradiction", "neutral", "entailment"]
    return overlap_counter(folder, (-1, 0, 2), labels=labels, activation="softmax", entailment=2)


def name_tagger(folder, **fields):
    """It knows ada, lovelace, new, york and paris. Every `##s` is a place, to be overruled."""
    known = {"ada": 1, "love": 2, "new": 3, "york": 4, "paris": 3, "##s": 3}
    table = _table(len(TAGS), {word: 3 * np.eye(5)[tag] for word, tag in known.items()})
    graph = "(int64[n, t] input_ids) => (float[n, t, 5] y) { y = Gather(table, input_ids) }"
    own = {"spans": "y", "labels": TAGS, "unknown_id": 100, "max_length": 14}
    return text_model(folder, graph, {"table": table}, **own | fields)
