"""Times both backends on GPU 0 beside an expert's UDF, and checks them against the CPU.

    python benchmarks/gpu.py PHOTOS CAMERA_PHOTOS

Both backends need their GPU runtime, as `docs/gpus.md` describes.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

import inputs
import measuring
import peers
import sparkdeep
from local_spark import start_spark

ROWS = {"photos": 8192, "one-partition": 8192, "camera": 512, "texts": 100_000}
BATCH = 64
CHECKED_ON_CPU = 256


def tuned(folder: Path) -> Callable[[str], Column]:
    """An expert's UDF: every batch is padded to one shape, so that no convolution is replanned."""
    config = vars(sparkdeep.models.description.read_description(folder, "").preprocessing)
    mean, std = (np.array(config[name], np.float32)[:, None, None] for name in ("mean", "std"))

    def run(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        model, batch = (
            peers.gpu_session(folder / "model.onnx"),
            np.zeros((BATCH, *config["input_size"]), np.float32),
        )
        for files in batches:
            for start in range(0, len(files), BATCH):
                part = files[start : start + BATCH].to_pylist()
                for row, data in enumerate(part):
                    batch[row] = np.asarray(peers.crop(peers.upright(data), config)).transpose(
                        2, 0, 1
                    )
                batch *= 1 / (255 * std)
                batch -= mean / std
                vectors = model.run(["features"], {"image": batch})[0][: len(part)]
                offsets = np.arange(len(part) + 1, dtype=np.int32) * vectors.shape[1]
                yield pa.ListArray.from_arrays(offsets, vectors.ravel())

    return F.arrow_udf(run, "array<float>")  # type: ignore[attr-defined,no-any-return]


def engine_speed(folder: Path) -> float:
    """Photos a second through the graph alone, with two runs at a time."""
    model = peers.gpu_session(folder / "model.onnx")
    feeds = {"image": np.random.default_rng(0).standard_normal((BATCH, 3, 224, 224), np.float32)}
    with ThreadPoolExecutor(2) as pool:
        for runs in (8, 64):  # The first are a warm-up.
            start = time.perf_counter()
            list(pool.map(lambda _: model.run(["features"], feeds), range(runs)))
    return runs * BATCH / (time.perf_counter() - start)


def vectors(rows: DataFrame, embed: Callable[[str], Column]) -> Any:
    table = rows.select("id", embed("x").alias("y")).toArrow().sort_by("id")
    return table["y"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)


def main() -> None:
    parser = measuring.parser_for(__doc__, ROWS)
    parser.add_argument("photos", type=Path)
    parser.add_argument("camera", type=Path)
    args = parser.parse_args()
    heap = {"spark.driver.memory": "16g", "spark.driver.maxResultSize": "0"}
    spark, made = start_spark(heap), {}
    cores = spark.sparkContext.defaultParallelism
    with tempfile.TemporaryDirectory() as work:
        for case in args.cases:
            count, model = int(ROWS[case] * args.scale), "MiniLM" if case == "texts" else "ResNet50"
            if case == "texts":
                texts = pa.table({"id": range(count), "x": inputs.paragraphs(count)})
                spark.createDataFrame(texts).repartition(cores).write.parquet(f"{work}/texts")
                rows = spark.read.parquet(f"{work}/texts")
            else:
                source = args.camera if case == "camera" else args.photos
                if source not in made:
                    made[source] = inputs.distinct(source, count, Path(work, case))
                files = sparkdeep.read_images(made[source])
                rows = files.selectExpr("path AS id", "content AS x")
                rows = rows.coalesce(1) if case == "one-partition" else rows
            embedders: dict[str, Any] = {
                backend: sparkdeep.Embedder(model, device="gpu", backend=backend)
                for backend in ("jvm", "python")
            }
            if case != "texts":
                embedders = {"tuned": tuned(sparkdeep.fetch(model)), **embedders}
            jobs: measuring.Jobs = {n: partial(vectors, rows, e) for n, e in embedders.items()}
            measuring.compare(case, count, jobs, partial(np.allclose, atol=1e-3), args)
            some = rows.orderBy("id").limit(CHECKED_ON_CPU).localCheckpoint()
            on_cpu = vectors(some, sparkdeep.Embedder(model, device="cpu", backend="jvm"))
            for name in measuring.chosen(jobs, args):
                embed = embedders[name]
                print(
                    f"  {name} is within {abs(vectors(some, embed) - on_cpu).max():.1e} of the CPU"
                )
    print(f"\nResNet-50 alone: {engine_speed(sparkdeep.fetch('ResNet50')):,.0f} photos a second")


if __name__ == "__main__":
    main()
