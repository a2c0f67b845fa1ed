"""A graph's inputs and outputs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from sparkdeep.errors import ModelError
from sparkdeep.models.graph_edits import Keys
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.engine import open_session

Tensor = NDArray[Any]
Feeds = dict[str, Tensor]

# Each type of element that sparkdeep supports, by its name in ONNX: NumPy's name for it, and the
# narrowest type of column that holds it.
ELEMENTS: dict[str, tuple[str, pa.DataType]] = {
    "float": ("float32", pa.float32()),
    "float16": ("float16", pa.float32()),
    "double": ("float64", pa.float64()),
    "int64": ("int64", pa.int64()),
    "int32": ("int32", pa.int32()),
    "int16": ("int16", pa.int16()),
    "int8": ("int8", pa.int8()),
    "uint8": ("uint8", pa.int16()),
    "bool": ("bool", pa.bool_()),
    "string": ("object", pa.string()),
}


def show(shape: Iterable[int]) -> str:
    return f"[{', '.join('?' if size < 0 else str(size) for size in shape)}]"


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a graph. A free dimension is -1."""

    name: str
    element: str
    shape: tuple[int, ...]
    keys: tuple[str | int, ...] = ()  # With these, each row stands for a map.

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape[1:]

    @property
    def width(self) -> int:
        """The number of values in a row, or -1 if that is free."""
        return -1 if -1 in self.row_shape else math.prod(self.row_shape)

    @property
    def is_floating(self) -> bool:
        return self.element in ("float", "float16", "double")

    @property
    def dtype(self) -> str:
        return ELEMENTS[self.element][0]

    @property
    def arrow_type(self) -> pa.DataType:
        """The type of a column with one of this tensor's rows in each cell."""
        result = ELEMENTS[self.element][1]
        for _ in self.row_shape:
            result = pa.list_(result)
        return result

    def check_fits_a_column(self, role: str, model: str, may_be_scalar: bool = False) -> None:
        subject = f"The {role} '{self.name}' of {model}"
        if self.element not in ELEMENTS:
            raise ModelError(f"{subject} is {self.element}, for which Spark has no type.")
        if not self.shape and not may_be_scalar:
            raise ModelError(f"{subject} states no shape that starts with the batch.")

    def __str__(self) -> str:
        return f"{self.element} {show(self.shape)}"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]

    @property
    def fixed_batch(self) -> int | None:
        """The number of rows that the graph insists on, if it does."""
        return next((i.shape[0] for i in self.inputs if i.shape and i.shape[0] > 0), None)


def _spec(node: Any) -> TensorSpec:
    if not node.type.startswith("tensor("):
        return TensorSpec(node.name, "a sequence or map", ())
    shape = tuple(size if isinstance(size, int) and size >= 0 else -1 for size in node.shape)
    return TensorSpec(node.name, node.type[len("tensor(") : -1], shape)


def session_signature(session: Any, keys: Keys) -> Signature:
    outputs = (replace(_spec(o), keys=keys.get(o.name, ())) for o in session.get_outputs())
    return Signature(tuple(map(_spec, session.get_inputs())), tuple(outputs))


@cache
def signature_of(model: StoredModel) -> Signature:
    """Loads a model's graph just far enough to know that it is sound."""
    return session_signature(
        *open_session(model.name, model.folder / model.graph, None, 1, tuned=False)
    )
