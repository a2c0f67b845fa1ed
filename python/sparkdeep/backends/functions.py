"""What a backend is asked to compute. Each of these has a twin in Scala."""

from dataclasses import dataclass

from pyspark.sql import types as T

from sparkdeep.backends.shipping import ShippedModel

_LABEL = T.StructType().add("index", "integer").add("label", "string").add("probability", "float")
_OUTPUT_TYPES: dict[str, T.DataType] = {
    "labels": T.ArrayType(_LABEL),
    "scores": T.ArrayType(T.FloatType()),
    "features": T.ArrayType(T.FloatType()),
    "error": T.StringType(),
}


@dataclass(frozen=True)
class Score:
    """Run a model and give `outputs`, as a struct or as the only value.

    An unreadable image gives a null, unless `error` is among the outputs to say why. With
    `cache_bytes`, features are remembered, and the outputs may be only `features` and `error`.
    """

    model: ShippedModel
    outputs: tuple[str, ...]
    as_struct: bool
    top_k: int
    normalize: bool
    batch_size: int | None
    device: str
    cache_bytes: int

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def data_type(self) -> T.DataType:
        if not self.as_struct:
            return _OUTPUT_TYPES[self.outputs[0]]
        return T.StructType([T.StructField(name, _OUTPUT_TYPES[name]) for name in self.outputs])


class DecodeImage:
    name = "decode_image"
    data_type = (
        T.StructType()
        .add("origin", "string")
        .add("height", "integer")
        .add("width", "integer")
        .add("nChannels", "integer")
        .add("mode", "integer")
        .add("data", "binary")
    )


class ImageError:
    name = "image_error"
    data_type = T.StringType()


ImageFunction = Score | DecodeImage | ImageError
