"""An image, as the tensor of its resized and normalized pixels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdeep.encoders.encoder import Argument, Encoder, Group, Pace, Unreadable
from sparkdeep.models.constants import constant
from sparkdeep.models.description import Description
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Feeds, Signature, Tensor, TensorSpec, show, signature_of

# The modules that need Pillow are imported where they run, so that the JVM backend never loads it.
if TYPE_CHECKING:
    import onnx

    from sparkdeep.runtime.decode import RowImage

Crop = NDArray[np.uint8]
_CROPPED = pa.struct({"crop": pa.binary(), "sides": pa.list_(pa.int32()), "reason": pa.string()})


class Seen(NamedTuple):
    crop: Crop
    photo_size: tuple[int, int]  # Upright: its width and height.


class _ImageStruct(dict[str, Any]):
    ARROW_TYPE = pa.struct(
        {"height": pa.int32(), "width": pa.int32(), "nChannels": pa.int32(), "data": pa.binary()}
    )


class _BytesOrPath(dict[str, Any]):
    """How Hugging Face's datasets store a file."""

    ARROW_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


BYTES_OR_PATH = "struct<(bytes:binary,path:string|path:string,bytes:binary)>"


def path_from_python(value: Any) -> str | _BytesOrPath:
    return _BytesOrPath(value) if isinstance(value, Mapping) else str(value)


def _from_python(value: Any) -> bytes | _ImageStruct | _BytesOrPath:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    fields = value.asDict() if hasattr(value, "asDict") else value
    if isinstance(fields, Mapping) and set(fields) == {"bytes", "path"}:
        return _BytesOrPath(fields)
    names = [field.name for field in _ImageStruct.ARROW_TYPE]
    if isinstance(fields, Mapping) and all(name in fields for name in names):
        return _ImageStruct({name: fields[name] for name in names})
    raise TypeError(
        f"An image is bytes or Spark's image struct, not {type(value).__name__}. "
        "For a path, read the file first."
    )


def as_image(value: Any) -> "RowImage":
    """The image in bytes, or in a `Row` or mapping with the fields of Spark's image struct."""
    from sparkdeep.runtime.decode import Decoded

    plain = _from_python(value)
    if isinstance(plain, bytes):
        return plain
    *sizes, data = plain.values()
    height, width, channels = (-1 if size is None else int(size) for size in sizes)
    return Decoded(height, width, channels, bytes(data or b""))


IMAGE = Argument(
    f"binary|void|struct<.*nChannels:int.*data:binary.*>|{BYTES_OR_PATH}",
    "An image is a binary column or Spark's image struct (read_file turns paths into bytes)",
    _from_python,
    takes_images=True,
)


class Pixels:
    """Turns images into crops, and crops into a model's input, by a description's `rule`."""

    def __init__(self, rule: Description, graph_input: TensorSpec | None = None) -> None:
        self._rule, self._input = rule, graph_input or TensorSpec("", "float", ())
        dtype = self._input.dtype
        self.sides = (-1, -1) if rule.crop_mode == "fit" else tuple(rule.input_size[1:])
        self.shape = self._shape(self.sides)  # -1 where each photo has its own.
        # For each of the model's channels, the input value of each sample, as timm computes it.
        mean, std = (np.array(values, np.float32)[:, None] for values in (rule.mean, rule.std))
        levels = (np.arange(256, dtype=np.float32) / 255 - mean) / std
        self._levels = (levels.round().clip(0, 255) if dtype == "uint8" else levels).astype(dtype)

    def _shape(self, sides: Sequence[int]) -> tuple[int, ...]:
        return (*sides, 3) if self._rule.layout == "NHWC" else (3, *sides)

    def crop(self, image: "RowImage") -> Crop | str:
        """The part of the image that the model sees, or why it cannot be read."""
        seen = self.seen(image)
        return seen if isinstance(seen, str) else seen.crop

    def seen(self, image: "RowImage") -> Seen | str:
        from sparkdeep.runtime.decode import UnreadableImage, decode
        from sparkdeep.runtime.resize import resize

        try:
            photo = decode(image)
            return Seen(resize(photo, self._rule), photo.size)
        except UnreadableImage as error:
            return str(error)

    def batch(self, crops: Sequence[Crop]) -> Tensor:
        batch = np.empty((len(crops), *self._shape(crops[0].shape[:2])), self._levels.dtype)
        planes = batch.transpose(0, 3, 1, 2) if self._rule.layout == "NHWC" else batch
        for row, crop in enumerate(crops):
            for channel in range(3):
                source = 2 - channel if self._rule.channel_order == "BGR" else channel
                self._levels[channel].take(crop[..., source], out=planes[row, channel], mode="clip")
        return batch

    def add_to_graph(self, graph: "onnx.GraphProto") -> None:
        """Puts the steps of `batch` before the graph's input, so that it takes a batch of crops."""
        from onnx import TensorProto, helper, numpy_helper

        def step(operator: str, inputs: str, output: str, **attributes: Any) -> "onnx.NodeProto":
            names = [f"sparkdeep.{name}" for name in inputs.split()]
            return helper.make_node(operator, names, [f"sparkdeep.{output}"], **attributes)

        def stored(name: str, values: Any, dtype: str) -> "onnx.NodeProto":
            return step(
                "Constant", "", name, value=numpy_helper.from_array(np.array(values, dtype))
            )

        rule, spec = self._rule, self._input
        (own,) = (each for each in graph.input if each.name == spec.name)
        element = own.type.tensor_type.elem_type
        axes = [0, 1, 2, 3] if rule.layout == "NHWC" else [0, 3, 1, 2]
        graph.node.extend(
            [
                stored("order", [2, 1, 0] if rule.channel_order == "BGR" else [0, 1, 2], "int32"),
                stored("starts", [0, 256, 512], "int32"),
                stored("levels", self._levels.ravel(), "float32"),
                step("Gather", "crops order", "ordered", axis=3),
                step("Cast", "ordered", "samples", to=TensorProto.INT32),
                step("Add", "samples starts", "places"),
                step("Gather", "levels places", "values"),
                step("Transpose", "values", "arranged", perm=axes),
                helper.make_node("Cast", ["sparkdeep.arranged"], [spec.name], to=element),
            ]
        )
        rows = spec.shape[0] if spec.shape and spec.shape[0] > 0 else None
        shape = [rows, *(side if side > 0 else None for side in self.sides), 3]
        own.CopyFrom(helper.make_tensor_value_info("sparkdeep.crops", TensorProto.UINT8, shape))


class ImageEncoder(Encoder):
    """Its note on a row is the upright photo's width and height."""

    arguments = (IMAGE,)
    jvm_libraries = ("images",)

    def __init__(self, model: StoredModel) -> None:
        self._rule = model.describe().preprocessing

    def needs_of_graph(self, signature: Signature) -> str | None:
        shape = Pixels(self._rule).shape
        fits = len(signature.inputs) == 1 and all(
            (spec.is_floating or spec.element == "uint8")
            and len(spec.shape) in (0, 4)
            and all(has in (-1, side) for has, side in zip(spec.row_shape, shape, strict=False))
            for spec in signature.inputs
        )
        return None if fits else f"one float or uint8 tensor of shape [N, {show(shape)[1:]}"

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        return constant("image.gpu_batch" if on_gpu else "image.cpu_batch")

    @property
    def preparation(self) -> Callable[[pa.Array, LoadedModel], pa.Array]:
        return self._cropped

    def encode(
        self, columns: Sequence[pa.Array], model: LoadedModel
    ) -> Iterator[Group | Unreadable]:
        by_shape: dict[tuple[int, ...], list[tuple[int, Seen]]] = {}
        for row, value in enumerate(columns[0]):
            seen = self._seen(value, model)
            if isinstance(seen, str):
                yield Unreadable(row, seen)
            else:
                by_shape.setdefault(seen.crop.shape, []).append((row, seen))
        for alike in by_shape.values():
            rows, all_seen = zip(*alike, strict=True)
            yield self._group(rows, all_seen, model)

    def _group(self, rows: Sequence[int], seen: Sequence[Seen], model: LoadedModel) -> Group:
        pixels, (crops, sizes) = self._pixels(model), zip(*seen, strict=True)
        # A GPU does the work of `Pixels` itself, so that it is sent a quarter of the bytes.
        graph = model.graph() if model.gpu is None else model.graph(edit=pixels.add_to_graph)
        (spec,) = graph.signature.inputs
        batch = pixels.batch if model.gpu is None else np.stack

        def feed(part: slice) -> Feeds:
            return {spec.name: batch(crops[part])}

        most = constant("image.cpu_run_samples" if model.gpu is None else "run.max_bytes")
        return Group(rows, feed, graph, max(most // crops[0].size, 1), sizes)

    def _pixels(self, model: LoadedModel) -> Pixels:
        def make() -> Pixels:
            signature = model.graph().signature if model.gpu is None else signature_of(model.stored)
            return Pixels(self._rule, signature.inputs[0])

        return model.part("pixels", make)

    def _seen(self, value: pa.Scalar, model: LoadedModel) -> Seen | str:
        if value.type != _CROPPED:
            return self._pixels(model).seen(as_image(value.as_py()))
        if value["reason"].is_valid:
            return str(value["reason"].as_py())
        width, height, *shape = value["sides"].as_py()
        crop = np.frombuffer(value["crop"].as_buffer(), np.uint8).reshape(shape)
        return Seen(crop, (width, height))

    def _cropped(self, images: pa.Array, model: LoadedModel) -> pa.Array:
        def fields(seen: Seen | str) -> dict[str, Any]:
            if isinstance(seen, str):
                return {"reason": seen}
            return {"crop": seen.crop.tobytes(), "sides": [*seen.photo_size, *seen.crop.shape]}

        rows = [fields(self._seen(each, model)) if each.is_valid else None for each in images]
        return pa.array(rows, _CROPPED)
