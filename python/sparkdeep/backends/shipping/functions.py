"""Row functions: what a backend is asked to compute."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from sparkdeep.backends.shipping.model import ShippedModel
from sparkdeep.encoders.encoder import STRING_TYPES, Argument
from sparkdeep.encoders.image import BYTES_OR_PATH, IMAGE, as_image, path_from_python
from sparkdeep.errors import InputError
from sparkdeep.inference import Inference
from sparkdeep.reading.file_reader import FileReader
from sparkdeep.runtime.row_log import log_unreadable

if TYPE_CHECKING:
    from PIL.Image import Image

_Value = TypeVar("_Value")
_BGR8 = 16  # OpenCV's CV_8UC3

_PATH = Argument(
    f"{STRING_TYPES}|void|{BYTES_OR_PATH}", "A path is a string column", path_from_python
)

# What a file that cannot be read does to its row.
Failures = Literal["missing is null", "missing fails", "give reasons"]

IMAGE_STRUCT = (
    T.StructType()
    .add("origin", "string")
    .add("height", "integer")
    .add("width", "integer")
    .add("nChannels", "integer")
    .add("mode", "integer")
    .add("data", "binary")
)


@dataclass(frozen=True)
class RowFunction(ABC):
    """A function of a row's columns, which by default gives a null if any of them is null."""

    name: str
    arguments: tuple[Argument, ...]
    data_type: T.DataType
    # For a function of an image: what reads the path of a `struct<bytes, path>`.
    files: FileReader | None = field(default=None, kw_only=True)

    @abstractmethod
    def to_json(self) -> str:
        """All that Scala needs to make the same function."""

    @property
    def takes_nulls(self) -> bool:
        """Whether a row with a null among its values can still have a result."""
        return False

    @property
    def jvm_libraries(self) -> Sequence[str]:
        """The native code that Scala's function needs, as `Probe` names it."""
        return ["images"]

    @property
    def shipped(self) -> ShippedModel | None:
        """The files that it needs, if any."""
        return None

    def in_order(self, first: Sequence[_Value], named: Mapping[str, _Value]) -> list[_Value]:
        """A value for each argument, from some by position and the rest by name."""
        names = [argument.name for argument in self.arguments]
        if len(first) <= len(names) and set(names[len(first) :]) == set(named):
            return [*first, *(named[str(name)] for name in names[len(first) :])]
        raise self._wrong_arguments(len(first), named)

    def rules_for(self, count: int) -> Sequence[Argument]:
        """What each of `count` columns must be, as far as their number tells."""
        if count == len(self.arguments):
            return self.arguments
        widths = [argument.scalars.width if argument.scalars else 1 for argument in self.arguments]
        if len(widths) == 1 and (scalars := self.arguments[0].scalars) and widths[0] in (-1, count):
            return [scalars.each] * count
        if len(widths) > 1 and count > len(widths) and (-1 in widths or count <= sum(widths)):
            return []  # Which input takes which columns depends on their types.
        raise self._wrong_arguments(count, ())

    def _wrong_arguments(self, count: int, named: Collection[str]) -> Exception:
        if self.arguments[0].name is None:
            return TypeError(f"{self.name} takes one column, with no name.")
        got = [*([f"{count} arguments"] if count or not named else []), *map(str, named)]
        takes = ", ".join(str(argument.name) for argument in self.arguments)
        widths = "".join(
            f" '{each.name}' takes one column, or {each.scalars.width} of scalars."
            for each in self.arguments
            if each.scalars and each.scalars.width > 1
        )
        return InputError(f"{self.name} takes {takes}, but got {', '.join(got)}.{widths}")


@dataclass(frozen=True)
class ModelRowFunction(RowFunction):
    """Any model. With `cache_bytes`, executors remember its results from one job to the next."""

    model: ShippedModel
    inference: Inference
    batch_size: int | None
    device: str
    cache_bytes: int

    @staticmethod
    def of(
        model: ShippedModel,
        inference: Inference,
        batch_size: int | None,
        device: str,
        cache_bytes: int,
    ) -> "ModelRowFunction":
        arguments, data_type = inference.encoder.arguments, from_arrow_type(inference.arrow_type)
        return ModelRowFunction(
            model.name, arguments, data_type, model, inference, batch_size, device, cache_bytes
        )

    @property
    def takes_nulls(self) -> bool:
        return self.inference.encoder.takes_nulls

    @property
    def shipped(self) -> ShippedModel:
        return self.model

    def to_json(self) -> str:
        inference = self.inference
        return json.dumps(
            {
                "function": "model",
                "model": model_fields(self.model),
                "outputs": inference.outputs,
                "as_struct": inference.as_struct,
                "options": inference.options,
                "batch_size": self.batch_size or 0,
                "device": self.device,
                "cache_bytes": self.cache_bytes,
            }
        )


def model_fields(model: ShippedModel) -> dict[str, str]:
    return {"name": model.name, "id": model.source.id, "folder": str(model.source.folder)}


@dataclass(frozen=True)
class PlainRowFunction(RowFunction):
    """A function with no model. Scala makes its own from the name and `options`."""

    compute: Callable[
        ..., Any
    ]  # From a row's Python values, with bytes for a string, to its result.
    options: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"function": self.name, "options": self.options})


@dataclass(frozen=True)
class ReadFunction(RowFunction):
    """`read_file`, `try_read_file` and the content of listed files. Scala has its own `reader`."""

    reader: FileReader
    failures: Failures

    @staticmethod
    def of(reader: FileReader, failures: Failures) -> "ReadFunction":
        if failures != "give reasons":
            return ReadFunction("read_file", (_PATH,), T.BinaryType(), reader, failures)
        result = T.StructType().add("content", "binary").add("error", "string")
        return ReadFunction("try_read_file", (_PATH,), result, reader, failures)

    def to_json(self) -> str:
        return json.dumps({"function": self.name, "options": {"timeout": self.reader.timeout}})


def as_struct(rgb: "Image", max_bytes: int) -> dict[str, Any]:
    from sparkdeep.runtime.decode import UnreadableImage

    if 3 * rgb.width * rgb.height > max_bytes:
        raise UnreadableImage(
            f"its {rgb.width} x {rgb.height} pixels are over the limit of {max_bytes >> 20} MiB, "
            "an eighth of an executor's heap"
        )
    values = ("", rgb.height, rgb.width, 3, _BGR8, rgb.tobytes("raw", "BGR"))
    return dict(zip(IMAGE_STRUCT.names, values, strict=True))


def _decode_image(max_bytes: int, value: Any) -> dict[str, Any] | None:
    from sparkdeep.runtime.decode import UnreadableImage, decode

    try:
        return as_struct(decode(as_image(value)), max_bytes)
    except UnreadableImage as error:
        log_unreadable("decode_image", str(error))
        return None


def _image_error(value: Any) -> str | None:
    from sparkdeep.runtime.decode import UnreadableImage, decode

    try:
        decode(as_image(value))
    except UnreadableImage as error:
        return str(error)
    return None


def decode_image_function(max_bytes: int) -> RowFunction:
    """An image whose pixels take more than `max_bytes` gives a null."""
    return PlainRowFunction(
        "decode_image", (IMAGE,), IMAGE_STRUCT, partial(_decode_image, max_bytes)
    )


IMAGE_ERROR = PlainRowFunction("image_error", (IMAGE,), T.StringType(), _image_error)
