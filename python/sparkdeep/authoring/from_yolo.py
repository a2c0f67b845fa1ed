"""Recognises an ONNX graph in YOLO's layout, and describes it as a detector."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparkdeep.authoring import boxes
from sparkdeep.authoring.labels import label_list
from sparkdeep.authoring.source import Exported, Request
from sparkdeep.errors import ModelError
from sparkdeep.models.graph_file import read_graph
from sparkdeep.runtime.signature import Signature, show

MODE = "yolo"
_USUAL_SIZE = (640, 640)
_STEPS = {"interpolation": "bilinear", "crop_pct": 1, "crop_mode": "letterbox"}
_STEPS |= {"mean": [0, 0, 0], "std": [1, 1, 1]}


def as_detector(source: Exported, signature: Signature, name: str, request: Request) -> Exported:
    """`source`, with a detector's head if the user says that it is a YOLO, or its exporter does."""
    notes = {each.key: each.value for each in read_graph(request.graph, name).metadata_props}
    asked = request.preprocessing if isinstance(request.preprocessing, Mapping) else {}
    is_asked = request.preprocessing == MODE or asked.get("crop_mode") == "letterbox"
    is_marked = "names" in notes and "stride" in notes and notes.get("task", "detect") == "detect"
    is_plain = source.fields["input"] == "tensor" and not (request.output_names or request.features)
    if not is_plain or not (is_asked or (is_marked and request.preprocessing is None)):
        return source
    if notes.get("task", "detect") != "detect":
        raise ModelError(
            f"{name} is a YOLO for the task '{notes['task']}'. Only 'detect' is known."
        )
    shape = signature.inputs[0].row_shape
    if len(signature.inputs) != 1 or len(shape) != 3 or shape[0] != 3:
        raise ModelError(f"{name} is not in YOLO's layout: it must take [N, 3, height, width].")
    stated = asked.get("input_size", [3])[1:] or _noted(notes, "imgsz", name) or _USUAL_SIZE
    height, width = shape[1:] if min(shape) > 0 else stated
    example = np.zeros((signature.fixed_batch or 1, 3, height, width), np.float32)
    example = example.astype(signature.inputs[0].dtype)
    labels = request.labels or (
        label_list(_noted(notes, "names", name)) if "names" in notes else []
    )
    head = _head(name, source.run([example])[0].shape[1:], labels, notes, width, height)
    steps = _STEPS | {"input_size": [3, height, width]}
    return replace(
        source, fields={"preprocessing": steps, "labels": labels}, add_head=head, examples=None
    )


def _noted(notes: Mapping[str, str], key: str, name: str) -> Any:
    try:
        return ast.literal_eval(notes.get(key, "None"))
    except (SyntaxError, ValueError):
        raise ModelError(f"The metadata '{key}' of {name} cannot be read.") from None


def _head(
    name: str,
    shape: tuple[int, ...],
    labels: Sequence[str],
    notes: Mapping[str, str],
    width: int,
    height: int,
) -> "partial[None]":
    size: dict[str, Any] = {"width": width, "height": height}
    if not labels:
        raise ModelError(f"{name} does not name its classes, which tell its layout. Pass labels.")
    is_finished = notes.get("end2end") == "True" or "'nms': True" in notes.get("args", "")
    if len(shape) == 2 and shape[1] == 6 and (is_finished or len(labels) not in (1, shape[0] - 4)):
        return partial(boxes.add_finished_head, **size)
    if len(shape) == 2 and shape[0] == 4 + len(labels):
        return partial(boxes.add_yolo_head, has_objectness=False, candidates=shape[1], **size)
    if len(shape) == 2 and shape[1] == 5 + len(labels):
        return partial(boxes.add_yolo_head, has_objectness=True, candidates=shape[0], **size)
    raise ModelError(
        f"{name} gives {show(shape)} for each photo. With {len(labels)} labels, YOLO's layout is "
        f"[{4 + len(labels)}, boxes] or [boxes, {5 + len(labels)}]."
    )
