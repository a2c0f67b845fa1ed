"""Times sparkdeep beside its peers, through local Spark on the default heap, and checks answers.

python benchmarks/photos.py PHOTOS [--camera LARGE_PHOTOS]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import inputs
import peers
import sparkdeep
from local_spark import start_spark


class Case(NamedTuple):
    model: str
    rows_per_core: int
    camera: bool = False
    one_partition: bool = False


CASES = {
    "resnet50": Case("ResNet50", 100),
    "mobilenet": Case("MobileNetV3", 1000),
    "camera": Case("ResNet50", 40, camera=True),
    "one-partition": Case("ResNet50", 100, one_partition=True),
}

Answers = dict[str, tuple[int, float]]


def top_class(table: DataFrame, classify: Callable[[str], Any]) -> Answers:
    results = table.select("path", classify("content").alias("y"))
    best = results.select("path", F.col("y.index")[0], F.col("y.probability")[0])
    return {path: (index, chance) for path, index, chance in best.collect()}


def in_sql(table: DataFrame, classify: sparkdeep.Classifier) -> Answers:
    classify.register("classify")
    return top_class(table, lambda column: F.expr(f"classify({column})"))


def bare_engine(graph: Path, shape: list[int], rows: int, cores: int) -> None:
    """The graph alone, on every core, with no Spark and no photos."""
    batch = np.random.default_rng(0).standard_normal((peers.TUNED_BATCH, *shape), np.float32)
    model = peers.session(str(graph))
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda _: model.run(None, {"image": batch}), range(rows // len(batch))))


def contenders(case: Case, photos: Path, work: Path) -> dict[str, Callable[[], Answers | None]]:
    spark = SparkSession.active()
    cores = spark.sparkContext.defaultParallelism
    rows = case.rows_per_core * cores
    table = sparkdeep.read_images(inputs.distinct(photos, rows, work / "photos"))
    if case.one_partition:
        table.coalesce(1).write.parquet(str(work / "table"))
        table = spark.read.parquet(str(work / "table")).coalesce(1)
    (entry,) = sparkdeep.list_models(name=case.model)
    config = peers.export(entry.repository, work / "model.onnx")
    tuned = peers.tuned(work / "model.onnx", config)
    jvm, python = (sparkdeep.Classifier(entry, backend=name) for name in ("jvm", "python"))
    graph = sparkdeep.fetch(entry) / "model.onnx"
    jobs: dict[str, Callable[[], Answers | None]] = {"tuned": partial(top_class, table, tuned)}
    if case.one_partition:
        jobs["tuned, repartitioned"] = lambda: top_class(table.repartition(cores), tuned)
    else:
        jobs["recipe"] = partial(top_class, table, peers.recipe(entry.repository))
    return jobs | {
        "sparkdeep": partial(top_class, table, jvm),
        "sparkdeep, SQL": partial(in_sql, table, jvm),
        "sparkdeep, Python backend": partial(top_class, table, python),
        "bare engine": partial(bare_engine, graph, config["input_size"], rows, cores),
    }


def check(name: str, answers: Answers, reference: Answers) -> None:
    same = sum(
        answers[path][0] == index and abs(answers[path][1] - chance) < 1e-3
        for path, (index, chance) in reference.items()
    )
    if same < 0.995 * len(reference):
        raise SystemExit(f"{name} agrees with the tuned UDF on {same} of {len(reference)} photos.")


def measure(jobs: dict[str, Callable[[], Answers | None]], rounds: int) -> dict[str, list[float]]:
    """Seconds for each job. They take turns, after a round that warms them up."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    reference = None
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            answers = job()
            seconds[name].append(time.perf_counter() - start)
            reference = reference or answers
            if answers is not None and reference is not None:
                check(name, answers, reference)
    return {name: times[1:] for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder of JPEGs of about ImageNet's size")
    parser.add_argument("--camera", type=Path, help="a folder of JPEGs of many megapixels")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--skip", nargs="+", default=[], metavar="CONTENDER")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    cores = start_spark().sparkContext.defaultParallelism
    for title in args.cases:
        case = CASES[title]
        photos = args.camera if case.camera else args.photos
        if photos is None:
            continue
        with tempfile.TemporaryDirectory() as work:
            jobs = contenders(case, photos, Path(work))
            seconds = measure({k: v for k, v in jobs.items() if k not in args.skip}, args.rounds)
        rows = case.rows_per_core * cores
        print(f"\n{title}: {rows} photos{'':14} rows/s  (slowest-fastest)  x tuned")
        for name, times in seconds.items():
            median, spread = (
                statistics.median(times),
                f"{rows / max(times):.1f}-{rows / min(times):.1f}",
            )
            ratio = statistics.median(seconds["tuned"]) / median
            print(f"  {name:28}{rows / median:8.1f}  {spread:>17}  {ratio:7.2f}", flush=True)


if __name__ == "__main__":
    main()
