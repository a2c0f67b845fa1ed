"""`sparkdeep classify`."""

import argparse
import os
import posixpath
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from tqdm import tqdm

import sparkdeep
from sparkdeep.cli.local_spark import start_spark
from sparkdeep.cli.table import print_table
from sparkdeep.gallery.page import short_label
from sparkdeep.models import disk

_GALLERY_ROWS = 120
_STEPS = 20
_TASK_PHOTOS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="+", help="a folder, file or glob, on any Hadoop file system")
    parser.add_argument("-m", "--model", default="ResNet50", help="default: %(default)s")
    parser.add_argument("-k", "--top-k", type=_count, default=3, help="default: %(default)s")
    parser.add_argument(
        "-o",
        "--output",
        type=_output,
        help="write NAME.parquet (a folder) or NAME.jsonl (a local file) instead of a table",
    )
    parser.add_argument(
        "--gallery",
        type=_new_file,
        metavar="FILE",
        help="also write a page of thumbnails and labels",
    )
    parser.add_argument("--master", help="Spark's master URL; default: every local core")
    parser.add_argument("--backend", choices=("auto", "jvm", "python"), default="auto")
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    parser.set_defaults(run=run)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _output(name: str) -> str:
    name = name.rstrip("/")
    if not name.endswith((".parquet", ".jsonl")):
        raise argparse.ArgumentTypeError("the name must end in .parquet or .jsonl")
    if name.endswith(".jsonl") and "://" in name:
        raise argparse.ArgumentTypeError("a .jsonl file must be local; write Parquet there")
    return _new_file(name)


def _new_file(name: str) -> str:
    if os.path.exists(name):
        raise argparse.ArgumentTypeError(f"{name} already exists")
    return name


def run(args: argparse.Namespace) -> None:
    spark = start_spark("sparkdeep classify", args.master)
    try:
        photos, cores = sparkdeep.read_images(args.path), spark.sparkContext.defaultParallelism
        predict = sparkdeep.Predictor(
            args.model,
            ["labels", "error"],
            top_k=args.top_k,
            device=args.device,
            backend=args.backend,
        )
        total, start = photos.coalesce(cores).count(), time.monotonic()
        # Each task is a step of the bar, and a file of the output.
        photos = photos.coalesce(max(_STEPS, total // _TASK_PHOTOS // cores) * cores)
        results = photos.select("path", predict("content").alias("y")).select("path", "y.*").cache()
        with _progress(spark, total):
            if args.output and args.output.endswith(".parquet"):
                results.write.parquet(args.output)
            failed = results.where(F.col("error").isNotNull()).count()
        seconds = time.monotonic() - start
        if args.output is None:
            _print(results.collect())
        elif args.output.endswith(".jsonl"):
            _write_lines(results, Path(args.output))
        if args.gallery:
            _write_gallery(results, Path(args.gallery))
    finally:
        spark.stop()
    summary = f"Classified {total - failed:,} of {total:,} files in {seconds:.1f} s"
    print(summary + (f" into {args.output}." if args.output else "."), file=sys.stderr)


@contextmanager
def _progress(spark: SparkSession, total: int) -> Iterator[None]:
    """A bar that follows the finished tasks of the running stage."""
    tracker, finished = spark.sparkContext.statusTracker(), threading.Event()

    def follow() -> None:
        while not finished.wait(0.25):
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                bar.update(max(total * stage.numCompletedTasks // stage.numTasks - bar.n, 0))

    with tqdm(total=total, unit=" photos", leave=False, disable=None) as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()


def _write_lines(results: DataFrame, target: Path) -> None:
    lines = results.select(F.to_json(F.struct("*"), {"ignoreNullFields": "false"}))

    def write(partial: Path) -> None:
        with partial.open("w", encoding="utf-8") as file:
            file.writelines(
                line + "\n" for (line,) in lines.toLocalIterator(prefetchPartitions=True)
            )

    disk.publish(target, write)


def _write_gallery(results: DataFrame, target: Path) -> None:
    """Some unreadable files go first, so that the bound on rows does not hide them all."""
    failed = F.col("error").isNotNull()
    rows = results.where(failed).take(_GALLERY_ROWS + 1)
    good = results.where(~failed).take(_GALLERY_ROWS + 1)
    first = _GALLERY_ROWS // 5
    chosen = results.sparkSession.createDataFrame(
        rows[:first] + good + rows[first:], results.schema
    )
    disk.publish(target, sparkdeep.show(chosen, _GALLERY_ROWS).save)


def _print(results: list[Row]) -> None:
    shared = posixpath.commonpath([posixpath.dirname(row.path) for row in results])
    rows = []
    for row in results:
        name = posixpath.relpath(row.path, shared or ".")
        if row.error:
            rows.append((name, "", f"unreadable: {row.error}"))
        for rank, item in enumerate(row.labels or ()):
            label = short_label(item.label)
            rows.append(("" if rank else name, f"{item.probability:.1%}".rjust(11), label))
    print_table(("file", "probability", "label"), rows)
