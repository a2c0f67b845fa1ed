"""What ONNX Runtime does not tell of an `.onnx` file."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparkdeep.errors import ModelError

if TYPE_CHECKING:
    import onnx


def read_graph(file: Path, name: str) -> "onnx.ModelProto":
    """The graph, without its external weights."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise ModelError(
            f"{name} could not be loaded: it is not a whole ONNX file. For a model of another "
            "framework, run `sparkdeep convert`."
        )
    return model


def parts(message: Any, kind: str) -> Iterator[Any]:
    """Every message of a kind such as `NodeProto`, however deep inside `message`."""
    if message.DESCRIPTOR.name == kind:
        yield message
    if message.DESCRIPTOR.name not in ("TensorProto", "ValueInfoProto"):
        for field, value in message.ListFields():
            if field.message_type is not None:
                for item in [value] if hasattr(value, "ListFields") else value:
                    yield from parts(item, kind)


def weight_files(model: "onnx.ModelProto") -> set[str]:
    entries = (entry for tensor in parts(model, "TensorProto") for entry in tensor.external_data)
    return {entry.value for entry in entries if entry.key == "location"}


def mentions(file: Path, operator: str) -> bool:
    """Looks for a part of an operator's name, since parsing would copy the weights in every
    worker. Weights may hold the same bytes by chance."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(operator.encode()) >= 0
