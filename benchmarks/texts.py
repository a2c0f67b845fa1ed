"""Times the text models beside their peers, on Python's reference, and checks whole answers.

python benchmarks/texts.py
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

import inputs
import measuring
import sparkdeep
import text_peers
from local_spark import start_spark
from sparkdeep.runtime.onnx_model import recording
from text_peers import LABELS, QUERY, Model


def from_catalog(name: str, max_length: int) -> Model:
    (entry,) = sparkdeep.list_models(name=name)
    return Model(name, entry.repository, entry.task, max_length)


MODELS = {
    "minilm": from_catalog("MiniLM", 256),
    "multilingual": from_catalog("MiniLM-multilingual", 128),
    "reranker": from_catalog("MiniLM-MSMARCO", 512),
    "tagger": from_catalog("BERT-NER", 512),
    "bart": Model("hf://facebook/bart-large-mnli", "facebook/bart-large-mnli", "entailment", 1024),
}
ROWS = {
    "minilm-queries": 1600,
    "minilm-chunks": 80,
    "minilm-repeats": 1600,
    "multilingual-queries": 700,
    "multilingual-chunks": 80,
    "reranker-queries": 900,
    "reranker-chunks": 32,
    "tagger-queries": 200,
    "tagger-chunks": 6,
    "bart-queries": 10,
    "bart-chunks": 2,
}


def texts_of(kind: str, count: int, model: Model) -> list[str]:
    """Distinct queries of up to eight words, those with each four times, or full chunks."""
    if kind == "chunks":
        whole = F.lit(" ".join(inputs.paragraphs(2000)))
        chunks = sparkdeep.chunk_text(whole, model.name, model.max_length - 10)
        return list(SparkSession.active().range(1).select(chunks["text"]).collect()[0][0][:count])
    starts = (
        f"{index} {' '.join(text.split()[:7])}"
        for index, text in enumerate(inputs.paragraphs(count))
    )
    queries = list(starts)
    return queries if kind == "queries" else (queries[: count // 4] * 4)


def write_table(texts: list[str], folder: Path, files: int) -> DataFrame:
    spark = SparkSession.active()
    rows = spark.createDataFrame(list(enumerate(texts)), "id long, text string")
    rows.repartition(files).write.parquet(str(folder))
    return spark.read.parquet(str(folder))


def predictor(model: Model, backend: str) -> Any:
    if model.task == "embedding":
        return sparkdeep.Embedder(model.name, normalize=True, backend=backend)
    if model.task == "entailment":
        return sparkdeep.Classifier(model.name, labels=LABELS, backend=backend)
    kind = sparkdeep.Reranker if model.task == "reranking" else sparkdeep.Tagger
    return kind(model.name, backend=backend)


def ours(model: Model, backend: str) -> Column:
    """In the form that the peers give."""
    predict = predictor(model, backend)
    if model.task == "reranking":
        return F.array(predict(F.lit(QUERY), "x"))
    if model.task == "entailment":
        return F.array_sort(predict("x"))["probability"]
    if model.task == "tagging":
        return F.flatten(
            F.transform(predict("x"), lambda s: F.array(s.start, s.end, s.probability))
        )
    return predict("x")  # type: ignore[no-any-return]


def answers(table: DataFrame, y: Column) -> dict[int, Any]:
    found = table.select("id", y.alias("y")).toArrow()
    return dict(zip(found["id"].to_pylist(), found["y"].to_numpy(), strict=True))


def bare_engine(model: Model, texts: list[str]) -> Any:
    """The graph alone, on every core, on the very runs that sparkdeep gives it."""
    with recording() as runs:
        pairs = [(QUERY, text) for text in texts]
        predictor(model, "python").predict(pairs if model.task == "reranking" else texts)
    graph = text_peers.session(sparkdeep.fetch(model.name) / "model.onnx")

    def run() -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(partial(graph.run, None), runs))

    return run


def agree(found: dict[int, Any], reference: dict[int, Any]) -> bool:
    return found.keys() == reference.keys() and all(
        found[key].shape == row.shape and np.allclose(found[key], row, atol=1e-4)
        for key, row in reference.items()
    )


def main() -> None:
    args = measuring.parser_for(__doc__, ROWS).parse_args()
    cores = start_spark().sparkContext.defaultParallelism
    with tempfile.TemporaryDirectory() as work:
        for title in args.cases:
            model, kind = MODELS[title.split("-")[0]], title.split("-")[1]
            texts = texts_of(kind, int(ROWS[title] * args.scale), model)
            table = write_table(texts, Path(work, title), cores).withColumnRenamed("text", "x")
            graph = text_peers.export(model, Path(work))
            by_recipe = table.select(text_peers.recipe(model)).write.format("noop").mode("append")
            jobs: measuring.Jobs = {
                "tuned": partial(answers, table, text_peers.tuned(model, graph)),
                "recipe": by_recipe.save,
                "sparkdeep": partial(answers, table, ours(model, "jvm")),
                "Python backend": partial(answers, table, ours(model, "python")),
                "bare engine": bare_engine(model, texts),
            }
            measuring.compare(title, len(texts), jobs, agree, args)


if __name__ == "__main__":
    main()
