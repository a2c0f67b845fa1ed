"""Deep-learning models as Spark column functions."""

from sparkdeep.backends.models import fetch
from sparkdeep.errors import BackendError, DownloadError, ModelError, NoImagesError, SparkdeepError
from sparkdeep.image import decode_image, image_error, read_file, read_images
from sparkdeep.models.catalog import list_models
from sparkdeep.predictors import Classifier, Embedder, Predictor
from sparkdeep.version import __version__

__all__ = [
    "BackendError",
    "Classifier",
    "DownloadError",
    "Embedder",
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
]
