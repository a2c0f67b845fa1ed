"""`sparkdeep convert` and `sparkdeep quantize`."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import sparkdeep
from sparkdeep.models.store import local_model


def add_convert(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a timm or Hugging Face name, or a model's file or folder")
    _add_out(parser)
    parser.add_argument(
        "--example-inputs",
        type=_examples,
        metavar="FILE|SHAPE",
        help="a .npy or .npz file with a batch for each input, or a float input's shape: 1,3,32,32",
    )
    parser.add_argument("--output-names", nargs="+", metavar="NAME", help="pick or rename outputs")
    parser.add_argument(
        "--preprocessing",
        type=_preprocessing,
        metavar="JSON|FILE|MODE",
        help="for images or text; a mode is yolo, pixels, or one of Keras's: tf, torch, caffe",
    )
    parser.add_argument(
        "--labels",
        type=labels_in,
        metavar="FILE",
        help="a label a line in UTF-8, or a .json list or object by index",
    )
    parser.add_argument("--activation", choices=("softmax", "sigmoid", "none"))
    parser.add_argument("--features", metavar="NAME", help="the layer or tensor for Embedder")
    parser.set_defaults(run=_convert)


def add_quantize(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model")
    parser.add_argument("samples", help="a folder of typical photos, text files or Parquet")
    _add_out(parser)
    parser.set_defaults(run=_quantize)


def _add_out(parser: argparse.ArgumentParser) -> None:
    out = parser.add_mutually_exclusive_group(required=True)
    out.add_argument("folder", nargs="?", help="the new model folder")
    out.add_argument("-o", "--out", metavar="FOLDER", help="the same, by name")


def _convert(args: argparse.Namespace) -> None:
    names = ("example_inputs", "output_names", "preprocessing", "labels", "activation", "features")
    options = {name: getattr(args, name) for name in names}
    folder = sparkdeep.convert(args.source, args.out or args.folder, **options)
    description = local_model(str(folder), folder).describe()
    scores = f" Its scores get the activation {description.activation}." * bool(description.scores)
    print(f"Wrote {folder}, a model of {description.input}s with the source's answers.{scores}")


def _quantize(args: argparse.Namespace) -> None:
    print(sparkdeep.quantize(args.model, args.samples, args.out or args.folder))


def _explained(read: Any) -> Any:
    """argparse would hide why an argument could not be read."""

    def explain(text: str) -> Any:
        try:
            return read(text)
        except json.JSONDecodeError as error:
            raise argparse.ArgumentTypeError(f"{text} is not valid JSON: {error}") from error
        except (OSError, ValueError) as error:
            raise argparse.ArgumentTypeError(f"{text}: {error}") from error

    return explain


@_explained
def _examples(text: str) -> Any:
    if not text.lower().endswith((".npy", ".npz")):
        return np.zeros([int(side) for side in text.split(",")], np.float32)
    found = np.load(text)
    if isinstance(found, np.ndarray):
        return found
    return tuple(found.values()) if "arr_0" in found else dict(found)


@_explained
def _preprocessing(text: str) -> Any:
    if text.isalpha() and not Path(text).exists():
        return text
    return json.loads(text if text.lstrip().startswith("{") else Path(text).read_bytes())


@_explained
def labels_in(file: str) -> Any:
    if file.lower().endswith(".json"):
        labels = json.loads(Path(file).read_bytes())
        if not isinstance(labels, list | dict):
            raise ValueError("it must hold a list of labels, or an object of them by index")
        return labels
    text = Path(file).read_text("utf-8-sig")
    if "\0" in text:
        raise ValueError("it is not in UTF-8")
    if not text.strip():
        raise ValueError("it is empty")
    return [line.strip() for line in text.rstrip().split("\n")]
