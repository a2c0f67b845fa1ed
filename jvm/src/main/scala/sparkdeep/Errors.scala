package sparkdeep

/** A model is unknown, badly described, or cannot give what was asked of it. */
final class ModelException(message: String, cause: Throwable = null)
    extends IllegalArgumentException(message, cause)

/** A model's weights could not be downloaded whole. */
final class DownloadException(message: String, cause: Throwable = null)
    extends java.io.IOException(message, cause)

/** The engine, or the device that was asked for, cannot run here. */
final class BackendException(message: String, cause: Throwable = null)
    extends IllegalStateException(message, cause)

/** A path does not exist, or holds no images. */
final class NoImagesException(message: String) extends java.io.FileNotFoundException(message)

/** A row's value does not fit the model's input. */
final class InputException(message: String) extends IllegalArgumentException(message)
