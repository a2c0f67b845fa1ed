"""An image or a text, for a model that has a tower for each. A tower loads with its first row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from sparkdeep.encoders.encoder import Argument, Encoder, Group, Pace, Repeat, Unreadable
from sparkdeep.encoders.image import IMAGE, ImageEncoder
from sparkdeep.encoders.text import TextEncoder
from sparkdeep.encoders.tokens import TEXT
from sparkdeep.models.constants import constant
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Signature


def _from_python(value: Any) -> Any:
    return (TEXT if isinstance(value, str) else IMAGE).from_python(value)


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


class ImageOrTextEncoder(Encoder):
    arguments = (
        Argument(
            f"{IMAGE.type_pattern}|{TEXT.type_pattern}",
            "This model takes an image (binary, or Spark's image struct) or a text (string)",
            _from_python,
            takes_images=True,
        ),
    )
    jvm_libraries = (*ImageEncoder.jvm_libraries, *TextEncoder.jvm_libraries)

    def __init__(self, model: StoredModel, prompt: str) -> None:
        self._images, self._texts = ImageEncoder(model), TextEncoder(prompt)

    def needs_of_graph(self, signature: Signature) -> str | None:
        return self._images.needs_of_graph(signature)

    def next_batch_size(self, previous: int, pace: Pace, on_gpu: bool) -> int:
        """Such towers take as long for four texts as for a photo, so texts need no long batches."""
        return constant("image.gpu_batch" if on_gpu else "image.cpu_batch")

    @property
    def preparation(self) -> Callable[[pa.Array, LoadedModel], pa.Array]:
        crop = self._images.preparation
        return lambda column, model: column if _is_text(column) else crop(column, model)

    def encode(
        self, columns: Sequence[pa.Array], model: LoadedModel
    ) -> Iterator[Group | Unreadable | Repeat]:
        if _is_text(columns[0]):
            return self._texts.encode(columns, model.text_tower())
        return self._images.encode(columns, model)
