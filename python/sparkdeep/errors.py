"""The exceptions that sparkdeep raises."""


class SparkdeepError(Exception):
    """The base of every error of sparkdeep's own."""


class ModelError(SparkdeepError, ValueError):
    """A model is unknown, badly described, or cannot give what was asked of it."""


class DownloadError(SparkdeepError, OSError):
    """A model's weights could not be downloaded whole."""


class BackendError(SparkdeepError, RuntimeError):
    """The backend or device that was asked for cannot run here."""


class NoImagesError(SparkdeepError, FileNotFoundError):
    """A path does not exist, or holds no images."""


class InputError(SparkdeepError, ValueError):
    """A value does not fit the model's input."""
