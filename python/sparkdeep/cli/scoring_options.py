"""The options of `sparkdeep classify`, `detect` and `embed`."""

import argparse
import os
from contextlib import suppress
from typing import Any

from sparkdeep.authoring.labels import label_list
from sparkdeep.cli.making import labels_in
from sparkdeep.cli.outputs import local_manifest
from sparkdeep.cli.scoring import run
from sparkdeep.decoders.objects import DEFAULT_THRESHOLD
from sparkdeep.errors import ModelError
from sparkdeep.models.constants import constant


class _Labels(argparse.Action):
    """Several words, one list with commas, or a file."""

    def __call__(self, _: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        try:
            if len(values) == 1 and os.path.isfile(values[0]):
                values = label_list(labels_in(values[0]))
            elif len(values) == 1:
                values = values[0].split(",")
        except (argparse.ArgumentTypeError, ModelError) as error:
            raise argparse.ArgumentError(self, str(error)) from None
        namespace.labels = [label.strip() for label in values if label.strip()]
        if len(namespace.labels) < 2:
            raise argparse.ArgumentError(self, "give two or more, or a file that exists")


def add_classify(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, "ResNet50", needs_output=False)
    parser.add_argument(
        "-l",
        "--labels",
        nargs="+",
        metavar="LABEL",
        action=_Labels,
        help="your own classes: several, one list with commas, or a file with one on each line; "
        "the default model is then SigLIP",
    )
    parser.add_argument("--template", help="the sentence that a label is put into, in place of {}")
    _add_listing(parser, top_k=3)
    parser.set_defaults(command="classify", result="labels", done="Classified")


def add_detect(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, "DETR", needs_output=False)
    parser.add_argument(
        "-t",
        "--threshold",
        type=_probability,
        default=DEFAULT_THRESHOLD,
        help="the probability that an object must exceed; default: %(default)s",
    )
    _add_listing(parser, top_k=constant("objects.top_k"))
    parser.set_defaults(command="detect", result="objects", done="Searched")


def add_embed(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, "DINOv2", needs_output=True)
    parser.add_argument(
        "--text", action="store_true", help="for a model of images and text: --column holds texts"
    )
    parser.add_argument("--prompt", help="the name of one of the model's prompts, such as query")
    parser.set_defaults(command="embed", result="features", done="Embedded", top_k=1, gallery=None)


def _add_listing(parser: argparse.ArgumentParser, top_k: int) -> None:
    parser.add_argument("-k", "--top-k", type=_count, default=top_k, help="default: %(default)s")
    parser.add_argument(
        "--gallery", type=_new_file, metavar="FILE", help="also write a page of the photos"
    )


def _add_shared(parser: argparse.ArgumentParser, default_model: str, needs_output: bool) -> None:
    parser.add_argument(
        "path",
        nargs="+",
        help="a folder, file, archive or glob on any Hadoop file system; or a table, with --column",
    )
    parser.add_argument(
        "-c", "--column", help="of a Parquet or CSV table: paths or URLs of photos, or texts"
    )
    parser.add_argument("-m", "--model", help=f"default: {default_model}, but a table needs one")
    parser.add_argument(
        "-o",
        "--output",
        type=_output,
        required=needs_output,
        help="NAME.parquet (a folder) or NAME.jsonl (a local file); a later run adds what is new",
    )
    parser.add_argument("--master", help="Spark's master URL; default: every local core")
    parser.add_argument("--backend", choices=("auto", "jvm", "python"), default="auto")
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    parser.set_defaults(run=run, default_model=default_model)
    parser.set_defaults(labels=None, template=None, threshold=None, text=False, prompt=None)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _probability(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a probability from 0 to 1")


def _output(name: str) -> str:
    name = name.rstrip("/")
    if not name.endswith((".parquet", ".jsonl")):
        raise argparse.ArgumentTypeError("the name must end in .parquet or .jsonl")
    if name.endswith(".jsonl") and "://" in name:
        raise argparse.ArgumentTypeError("a .jsonl file must be local; write Parquet there")
    return name if local_manifest(name).exists() else _new_file(name)


def _new_file(name: str) -> str:
    if os.path.exists(name):
        raise argparse.ArgumentTypeError(f"{name} already exists")
    return name
