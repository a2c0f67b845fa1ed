"""The `sparkdeep` command."""

import argparse
import os
import sys
from collections.abc import Sequence

import pyspark

import sparkdeep
from sparkdeep.backends.driver.jars import jars
from sparkdeep.backends.driver.models import fetch_into_cache
from sparkdeep.cli import doctor, making, scoring_options
from sparkdeep.cli.local_spark import installed_versions
from sparkdeep.cli.table import print_table
from sparkdeep.models import cache


def _models(args: argparse.Namespace) -> None:
    header = ("name", "input", "task", "features", "download", "cached", "license", "weights")
    rows = []
    for entry in sparkdeep.list_models():
        cached = any(file.stat().st_size == entry.bytes for file in cache.weight_copies(entry))
        model = (entry.name, entry.input, entry.task, str(entry.features or ""))
        download = (f"{entry.bytes / 1e6:.0f} MB", "yes" if cached else "no")
        rows.append((*model, *download, entry.license, entry.repository))
    print_table(header, rows)


def _fetch(args: argparse.Namespace) -> None:
    print(sparkdeep.fetch(args.model, args.out) if args.out else fetch_into_cache(args.model))


def _jars(args: argparse.Namespace) -> None:
    spark, scala = installed_versions()
    if args.spark or args.scala:
        spark = args.spark or ("3.5" if args.scala == "2.12" else "4")
        scala = args.scala or ("2.12" if spark == "3.5" else "2.13")
    print(*jars(spark, scala), sep=",")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparkdeep", description=sparkdeep.__doc__)
    parser.add_argument("--version", action="version", version=sparkdeep.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for name, add_options, meaning in (
        ("classify", scoring_options.add_classify, "classify photos or texts on Spark"),
        ("detect", scoring_options.add_detect, "find the objects in photos"),
        ("embed", scoring_options.add_embed, "write the vectors of photos or texts"),
    ):
        add_options(commands.add_parser(name, help=meaning))
    commands.add_parser("models", help="list the catalog").set_defaults(run=_models)

    fetch = commands.add_parser("fetch", help="download a model, and print its folder")
    fetch.add_argument("model")
    fetch.add_argument("-o", "--out", metavar="FOLDER", help="write a self-contained copy here")
    fetch.set_defaults(run=_fetch)

    making.add_convert(commands.add_parser("convert", help="make a model folder of your model"))
    making.add_quantize(commands.add_parser("quantize", help="make an int8 copy of a model"))
    commands.add_parser("doctor", help="check this installation").set_defaults(run=doctor.run)

    paths = commands.add_parser("jars", help="print the value for --jars")
    paths.add_argument("--scala", choices=("2.12", "2.13"), help="for another Spark's Scala")
    paths.add_argument("--spark", choices=("3.5", "4"), help="for another Spark than yours")
    paths.set_defaults(run=_jars)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (sparkdeep.SparkdeepError, OSError, pyspark.errors.PySparkException) as error:
        sys.exit(f"sparkdeep: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
