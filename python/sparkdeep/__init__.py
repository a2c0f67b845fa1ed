"""Deep-learning models as Spark column functions."""

import importlib.util
from typing import TYPE_CHECKING, Any

if importlib.util.find_spec("pyspark") is None:
    raise ModuleNotFoundError(
        "sparkdeep needs PySpark. Install sparkdeep with its extra, as in `pip install "
        '".[spark]"`, or run it with the Python of your platform\'s Spark.',
        name="pyspark",
    )

from sparkdeep.backends.driver.models import fetch
from sparkdeep.chunking import chunk_text
from sparkdeep.errors import (
    BackendError,
    DownloadError,
    InputError,
    ModelError,
    NoImagesError,
    SparkdeepError,
)
from sparkdeep.gallery import show
from sparkdeep.image.files import read_file, read_files, read_images, try_read_file
from sparkdeep.image.functions import crop_image, decode_image, image_error
from sparkdeep.image.schema import ImageSchema
from sparkdeep.models.catalog import list_models
from sparkdeep.predictors import Classifier, Detector, Embedder, Predictor, Reranker, Tagger
from sparkdeep.search import nearest
from sparkdeep.version import __version__

if TYPE_CHECKING:
    from sparkdeep.authoring.convert import convert
    from sparkdeep.quantizing import quantize
    from sparkdeep.stages import (
        DeepImageFeaturizer,
        DeepImagePredictor,
        DeepTextFeaturizer,
        KerasImageEstimator,
        TensorTransformer,
    )

__all__ = [
    "BackendError",
    "Classifier",
    "DeepImageFeaturizer",
    "DeepImagePredictor",
    "DeepTextFeaturizer",
    "Detector",
    "DownloadError",
    "Embedder",
    "ImageSchema",
    "InputError",
    "KerasImageEstimator",
    "ModelError",
    "NoImagesError",
    "Predictor",
    "Reranker",
    "SparkdeepError",
    "Tagger",
    "TensorTransformer",
    "__version__",
    "chunk_text",
    "convert",
    "crop_image",
    "decode_image",
    "fetch",
    "image_error",
    "list_models",
    "nearest",
    "quantize",
    "read_file",
    "read_files",
    "read_images",
    "show",
    "try_read_file",
]

_LATER = {"convert": "authoring.convert", "quantize": "quantizing"}


def __getattr__(name: str) -> Any:
    """Some parts load on first use: `pyspark.ml` would add a second to every worker's start."""
    if name != "stages" and name not in __all__:
        raise AttributeError(f"module 'sparkdeep' has no attribute '{name}'")
    module = importlib.import_module(f"sparkdeep.{_LATER.get(name, 'stages')}")
    return module if name == "stages" else getattr(module, name)
