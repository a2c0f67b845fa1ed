"""Times text embedding beside its peers, on the paragraphs of Python's language reference.

python benchmarks/paragraphs.py
"""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

import inputs
import measuring
import peers
import sparkdeep
from local_spark import start_spark

ROWS = 3000
TUNED_BATCH = 8  # The fastest of 1, 4, 8 and 32.
PUBLISHED_GRAPH = "hf://Xenova/all-MiniLM-L6-v2"


def tuned(graph: Path, tokens: Path, size: int) -> Any:
    """An expert's UDF, which sorts each Arrow batch by length so that little is padded."""

    def run(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        model, encoder = peers.session(str(graph)), peers.tokenizer(str(tokens))
        for batch in batches:
            ids = [each.ids for each in encoder.encode_batch_fast(batch.to_pylist())]
            order = np.argsort([len(row) for row in ids])
            vectors = np.empty((len(ids), 384), np.float32)
            for start in range(0, len(ids), size):
                rows = order[start : start + size]
                padded = np.zeros((len(rows), len(ids[rows[-1]])), np.int64)
                for place, row in enumerate(rows):
                    padded[place, : len(ids[row])] = ids[row]
                mask = (padded > 0).astype(np.int64)
                feeds = {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * mask}
                sums = mask[:, None].astype(np.float32) @ model.run(None, feeds)[0]
                vectors[rows] = sums[:, 0] / np.linalg.norm(sums, axis=2)
            offsets = np.arange(len(ids) + 1, dtype=np.int32) * 384
            yield pa.ListArray.from_arrays(offsets, vectors.ravel())

    return F.arrow_udf(run, "array<float>")  # type: ignore[attr-defined]


def recipe(repository: str) -> Callable[[str], Column]:
    """Spark's documented way: `predict_batch_udf`, with sentence-transformers."""

    def make() -> Any:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(repository)
        return lambda texts: model.encode(list(texts))

    return predict_batch_udf(make, return_type=T.ArrayType(T.FloatType()), batch_size=1024)


def vectors(table: DataFrame, y: Column) -> Any:
    """A few values of each row's vector, so that collecting takes little of the time."""
    rows = table.select("id", F.slice(y, 1, 8)).collect()
    return np.array([vector for _, vector in sorted(rows)])


def bare_engine(graph: Path, rows: list[Any], cores: int) -> None:
    """The graph alone, on every core, on the same tokens with no padding."""
    model = peers.session(str(graph))
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda ids: model.run(None, {"input_ids": ids}), rows))


def write_table(texts: list[str], folder: Path, files: int) -> DataFrame:
    spark = SparkSession.active()
    rows = spark.createDataFrame(list(enumerate(texts)), "id long, text string")
    rows.repartition(files).write.parquet(str(folder))
    return spark.read.parquet(str(folder))


def main() -> None:
    parser = measuring.parser_for(__doc__, ["minilm"])
    parser.add_argument("--tuned-batch", type=int, nargs="+", default=[TUNED_BATCH])
    args = parser.parse_args()
    cores = start_spark().sparkContext.defaultParallelism
    (entry,) = sparkdeep.list_models(name="MiniLM")
    folder, texts = sparkdeep.fetch(entry), inputs.paragraphs(int(ROWS * args.scale))
    ids = [
        np.array([row.ids])
        for row in peers.tokenizer(str(folder / "tokenizer.json")).encode_batch(texts)
    ]
    print("Tokens, by quartile:", *np.percentile([row.size for row in ids], range(0, 101, 25)))
    published = sparkdeep.fetch(PUBLISHED_GRAPH) / "model.onnx"
    with tempfile.TemporaryDirectory() as work:
        table = write_table(texts, Path(work, "table"), cores)
        print(int8 := sparkdeep.quantize(entry, table, Path(work, "int8")))
        jvm, python = (sparkdeep.Embedder(entry, backend=name) for name in ("jvm", "python"))
        columns = {
            f"tuned{f' by {size}' * (size != TUNED_BATCH)}": (
                tuned(published, folder / "tokenizer.json", size)("text")
            )
            for size in args.tuned_batch
        } | {
            "recipe": recipe(entry.repository)("text"),
            "sparkdeep": jvm("text"),
            "Python backend": python("text"),
        }
        small = sparkdeep.Embedder(int8)("text")
        jobs: measuring.Jobs = {name: partial(vectors, table, y) for name, y in columns.items()}
        jobs["bare engine"] = partial(bare_engine, folder / "model.onnx", ids, cores)
        jobs["int8, with other answers"] = lambda: (vectors(table, small), None)[1]
        measuring.compare("minilm", len(texts), jobs, partial(np.allclose, atol=1e-4), args)


if __name__ == "__main__":
    main()
