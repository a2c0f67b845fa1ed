"""What every encoder is, and what it gives."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from sparkdeep.errors import InputError
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.onnx_model import OnnxModel
from sparkdeep.runtime.signature import Feeds, Signature, Tensor

STRING_TYPES = r"string(?: collate \w+)?"


class Argument(NamedTuple):
    """One of the columns that a function takes."""

    # Matches Spark's names for the types that fit. Spark's own regular expressions run it too.
    type_pattern: str
    expected: str
    # Turns what a user's list or RDD holds, if it is not None, into a value that Arrow takes. A
    # class with an `ARROW_TYPE` stands for a struct.
    from_python: Callable[[Any], Any]
    name: str | None = None  # Only a function's sole argument may have none.
    scalars: "Scalars | None" = None
    takes_images: bool = False  # If so, the path of a `struct<bytes, path>` is read for it.

    def refusal(self, type_name: str) -> str | None:
        fits = re.fullmatch(self.type_pattern, type_name)
        return None if fits else f"{self.expected}, but this is {type_name}"


class Scalars(NamedTuple):
    """In place of its one column, an argument may take `width` like `each`. -1 is any number."""

    width: int
    each: Argument


def check_types(arguments: Sequence[Argument], type_names: Sequence[str]) -> None:
    for argument, type_name in zip(arguments, type_names, strict=True):
        if why := argument.refusal(type_name):
            raise InputError(f"{why}.")


class Group(NamedTuple):
    """Rows of a batch whose tensors have one shape, so that they can run together."""

    rows: Sequence[int] | Tensor  # Their places in the batch.
    feed: Callable[[slice], Feeds]  # The tensors for some of them.
    graph: OnnxModel
    rows_per_run: int
    notes: Sequence[Any] = ()  # If decoders need to know something of each row, that.
    parts: Sequence[int] = ()  # If the encoder splits rows: which part of its row each one is.


class Repeat(NamedTuple):
    """A row that has the same values as an earlier one of its batch, and so gets its result."""

    row: int
    first: int


class Unreadable(NamedTuple):
    """A row that cannot be encoded. The reason is the row's answer, not a fault of the job."""

    row: int
    reason: str


class Pace(NamedTuple):
    """What a row of a function's latest batch cost, on average."""

    seconds: float
    input_bytes: float
    result_bytes: float


class Encoder(ABC):
    """It is made from a model on the driver, and pickled, so it holds nothing that is loaded."""

    arguments: tuple[Argument, ...]
    may_find_rows_unreadable = True
    takes_nulls = False  # Whether a row with a null among its values can still have a result.
    splits_rows = False  # Whether a row runs in several parts, whose outputs are then `joined`.
    jvm_libraries: tuple[str, ...] = ()  # The native code that its twin needs, as `Probe` names it.

    @property
    def preparation(self) -> Callable[[pa.Array, LoadedModel], pa.Array] | None:
        """The part of `encode` that needs the cores, if it makes rows small. It keeps nulls, and
        `encode` takes its results."""
        return None

    def checked(self, columns: Sequence[pa.Array], type_names: Sequence[str]) -> Sequence[pa.Array]:
        """A column for each argument, from a call's columns and Spark's names for their types."""
        check_types(self.arguments, type_names)
        return columns

    def joined(self, parts: Sequence[Tensor], note: Any) -> Tensor:
        """A row's output, from those of its parts in order."""
        raise NotImplementedError

    @abstractmethod
    def needs_of_graph(self, signature: Signature) -> str | None:
        """What the graph would have to take, if it does not."""

    @abstractmethod
    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        """`previous` is the size of the task's last batch, or 0."""

    @abstractmethod
    def encode(
        self, columns: Sequence[pa.Array], model: LoadedModel
    ) -> Iterator[Group | Unreadable | Repeat]:
        """Accounts for each row, or part, once. The columns have types that fit, and no nulls."""
