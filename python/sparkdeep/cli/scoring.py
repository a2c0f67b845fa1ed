"""`sparkdeep classify`, `detect` and `embed`."""

import argparse
import posixpath
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

import sparkdeep
from sparkdeep.cli import input_tables
from sparkdeep.cli.local_spark import start_spark
from sparkdeep.cli.outputs import Counts, Output, only_run_on, rows_not_in
from sparkdeep.cli.progress import following_tasks
from sparkdeep.cli.table import print_table
from sparkdeep.errors import InputError
from sparkdeep.gallery.page import short_label
from sparkdeep.models import disk
from sparkdeep.models.store import StoredModel
from sparkdeep.predictors import ModelFunction, with_labels
from sparkdeep.reading.archives import is_archive

_GALLERY_ROWS = 120
_STEPS = 20
_TASK_ROWS = 1000
_MIN_TASK_ROWS = 200
_SHOWN_CHARACTERS = 60


def run(args: argparse.Namespace) -> None:
    if args.column is None and any(map(input_tables.is_table, args.path)):
        raise InputError("Name the table's column of paths, URLs or texts with --column.")
    may_be_of_text = args.command != "detect" and not args.labels
    if args.column is not None and args.model is None and may_be_of_text:
        raise InputError("Name a --model: one of images for paths or URLs, or one of text.")
    model, options = _model(args)
    args.model_options = options | ({"prompt": args.prompt} if args.prompt else {})
    with only_run_on(args.output) if args.output else nullcontext():
        spark = start_spark(f"sparkdeep {args.command}", args.master)
        try:
            summary = _score(spark, args, model)
        finally:
            spark.stop()
    print(summary, file=sys.stderr)


def _model(args: argparse.Namespace) -> tuple[StoredModel, dict[str, Any]]:
    name = args.model or ("SigLIP" if args.labels else args.default_model)
    try:
        model, options = with_labels(name, args.labels, args.template)
    except ValueError as error:
        raise InputError(str(error)) from None
    if model.describe().objects and args.command != "detect":
        raise InputError(f"{model.name} is a detector. Run `sparkdeep detect`.")
    if model.describe().text and args.command == "classify":
        raise InputError(f"{model.name} has no classes of its own. Give yours with --labels.")
    if model.describe().entailment is not None and args.command == "classify" and not args.labels:
        raise InputError(f"{model.name} is an entailment model. Give your classes with --labels.")
    if model.describe().spans or (model.describe().input == "pair" and not args.labels):
        raise InputError(
            f"{model.name} tags words or takes pairs. Use it from Python, Scala or SQL."
        )
    return model, options


def _score(spark: SparkSession, args: argparse.Namespace, model: StoredModel) -> str:
    """Does the work, and says what was done."""
    inputs = _inputs(spark, args, model)
    schema = _results(inputs, args, model).schema  # Mistakes show before an output is started.
    kept = inputs.select("path") if args.column is None else inputs
    output = Output.named(spark, args.output) if args.output else None
    origin = {"command": args.command, "--labels": ", ".join(args.labels or ())[:200] or None}
    origin |= {"--template": args.template, "model": model.id, "--top-k": args.top_k}
    origin |= {"--threshold": args.threshold, "--text": args.text or None}
    origin |= {"--prompt": args.prompt}
    origin |= {"--column": args.column, "set of columns": kept.schema.simpleString()}
    is_continued = output is not None and output.claim(model.name, origin)
    if output and is_continued:
        done = output.read(kept.schema)
        inputs = rows_not_in(inputs, done) if args.column else inputs.join(done, "path", "anti")

    inputs, total = _in_tasks(inputs, args)
    unit = "rows" if args.column else "files"
    bar = (100, "%") if total is None else (total, f" {unit}")
    results, start = _results(inputs, args, model), time.monotonic()
    if output is None:
        with following_tasks(spark, *bar):
            rows = results.collect()
        counts = Counts(len(rows), sum(row.error is not None for row in rows))
        _print(rows, args.column, args.result)
    else:
        counts = Counts(0, 0) if total == 0 else output.append(results, *bar)
    seconds = time.monotonic() - start
    if args.gallery:
        everything = output.read(schema) if output else spark.createDataFrame(rows, schema)
        _write_gallery(everything, args.column or "path", args.result, Path(args.gallery))
    amount = f"{counts.rows - counts.failed:,} of {counts.rows:,} {'new ' * is_continued}{unit}"
    return f"{args.done} {amount} in {seconds:.1f} s{f' into {args.output}' if output else ''}."


def _inputs(spark: SparkSession, args: argparse.Namespace, model: StoredModel) -> DataFrame:
    kind = model.describe().input
    if args.text and (args.column is None or (kind == "image" and not model.describe().text)):
        raise InputError("--text needs a table with its --column, and a model that takes text.")
    if kind != "image" and (args.column is None or args.gallery):
        need = "--gallery shows photos" if args.gallery else "Give it a table and its --column"
        raise InputError(f"{model.name} is a {kind.replace('pair', 'text')} model. {need}.")
    if args.column is None:
        return sparkdeep.read_images(args.path)
    table = input_tables.read_table(spark, args.path, args.column)
    for name in (name for name in table.columns if name.lower() in (args.result, "error")):
        raise InputError(f"The table has a column {name}, as the results do. Rename it.")
    return table


def _in_tasks(inputs: DataFrame, args: argparse.Namespace) -> tuple[DataFrame, int | None]:
    """Each task is a step of the bar, and a file of the output. Also gives the number of rows,
    unless counting them would mean reading whole archives."""
    if any(map(is_archive, args.path)):
        return inputs, None
    cores = inputs.sparkSession.sparkContext.defaultParallelism
    total = inputs.coalesce(cores).count() if args.column is None else inputs.count()
    tasks = max(_STEPS, total // _TASK_ROWS // cores) * cores
    if args.column is None:
        return inputs.coalesce(tasks), total
    # A table of a million URLs is a small file, which Spark would give to one task.
    return inputs.repartition(min(tasks, (total // _MIN_TASK_ROWS // cores + 1) * cores)), total


def _results(inputs: DataFrame, args: argparse.Namespace, model: StoredModel) -> DataFrame:
    options = {"top_k": args.top_k} | args.model_options
    options |= {} if args.threshold is None else {"threshold": args.threshold}
    predict = ModelFunction(
        model, [args.result, "error"], None, args.device, args.backend, **options
    )
    if args.column is None:
        return inputs.select("path", predict("content").alias("y")).select("path", "y.*")
    rows = inputs.select(F.struct("*").alias("row"))
    cell = F.col("row")[args.column]
    if model.describe().input == "image" and not args.text:
        file = sparkdeep.try_read_file(cell, args.backend)
    else:
        file = F.struct(cell.alias("content"), F.lit(None).cast("string").alias("error"))
    read = rows.select("row", file.alias("file"))
    scored = read.select("row", "file.error", predict("file.content").alias("y"))
    error = F.coalesce("error", "y.error", F.when(cell.isNull(), "the cell is empty"))
    return scored.select("row.*", f"y.{args.result}", error.alias("error"))


def _write_gallery(results: DataFrame, column: str, result: str, target: Path) -> None:
    """Some unreadable files go first, so that the bound on rows does not hide them all."""
    results = results.select(F.struct("*")[column].alias("path"), result, "error")
    failed = F.col("error").isNotNull()
    rows = results.where(failed).take(_GALLERY_ROWS + 1)
    good = results.where(~failed).take(_GALLERY_ROWS + 1)
    first = _GALLERY_ROWS // 5
    chosen = results.sparkSession.createDataFrame(
        rows[:first] + good + rows[first:], results.schema
    )
    disk.publish(target, sparkdeep.show(chosen, _GALLERY_ROWS).save)


def _print(results: list[Row], column: str | None, result: str) -> None:
    if column is not None:
        cells = (row[column] or "" for row in results)
        names = [c if len(c) <= _SHOWN_CHARACTERS else f"{c[:_SHOWN_CHARACTERS]}..." for c in cells]
    else:
        shared = posixpath.commonpath([posixpath.dirname(row.path) for row in results] or [""])
        names = [posixpath.relpath(row.path, shared or ".") for row in results]
    rows = []
    for name, row in zip(names, results, strict=True):
        if row.error:
            rows.append((name, "", f"unreadable: {row.error}", ""))
        elif not row[result]:
            rows.append((name, "", "nothing found", ""))
        for rank, item in enumerate(row[result] or ()):
            chance, label = f"{item.probability:.1%}".rjust(11), short_label(item.label)
            box = " ".join(f"{side:5.0f}" for side in item.box) if "box" in item else ""
            rows.append(("" if rank else name, chance, label, box))
    sides = " left   top right bottom" if result == "objects" else ""
    print_table((column or "file", "probability", "label", sides), rows)
