"""Deep-learning models as Spark column functions."""

import importlib
from typing import TYPE_CHECKING, Any

from sparkdeep.backends.models import fetch
from sparkdeep.errors import BackendError, DownloadError, ModelError, NoImagesError, SparkdeepError
from sparkdeep.gallery import show
from sparkdeep.image.functions import decode_image, image_error, read_file, read_images
from sparkdeep.image.schema import ImageSchema
from sparkdeep.models.catalog import list_models
from sparkdeep.predictors import Classifier, Embedder, Predictor
from sparkdeep.version import __version__

if TYPE_CHECKING:
    from sparkdeep.stages import DeepImageFeaturizer, DeepImagePredictor

__all__ = [
    "BackendError",
    "Classifier",
    "DeepImageFeaturizer",
    "DeepImagePredictor",
    "DownloadError",
    "Embedder",
    "ImageSchema",
    "ModelError",
    "NoImagesError",
    "Predictor",
    "SparkdeepError",
    "__version__",
    "decode_image",
    "fetch",
    "image_error",
    "list_models",
    "read_file",
    "read_images",
    "show",
]


def __getattr__(name: str) -> Any:
    """The stages load on first use: `pyspark.ml` would add a second to every worker's start."""
    if name != "stages" and name not in __all__:
        raise AttributeError(f"module 'sparkdeep' has no attribute '{name}'")
    stages = importlib.import_module("sparkdeep.stages")
    return stages if name == "stages" else getattr(stages, name)
