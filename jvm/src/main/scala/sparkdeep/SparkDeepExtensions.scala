package sparkdeep

import org.apache.spark.sql.{SparkSession, SparkSessionExtensions}

import sparkdeep.catalyst.SqlFunction
import sparkdeep.catalyst.SqlFunction.Texts
import sparkdeep.execution.{ChunkText, CropImage, ImageError, ReadFunction}

/** For `spark.sql.extensions`. Gives these functions to every session, and so to every client of a server. */
final class SparkDeepExtensions extends (SparkSessionExtensions => Unit) {
  def apply(extensions: SparkSessionExtensions): Unit = Seq(
    SqlFunction(
      "classify",
      "input, model[, labels[, template]][, k]",
      "The k (5) likeliest classes, best first."
    )(classifying.andThen(_.function)),
    SqlFunction(
      "detect",
      "image, model[, threshold[, k]]",
      "The k (100) likeliest objects above the threshold (0.5), with their boxes."
    ) {
      case Seq(model: String)                    => Detector(model).function
      case Seq(model: String, threshold: Number) => Detector(model, threshold.doubleValue).function
      case Seq(model: String, threshold: Number, k: Int) =>
        Detector(model, threshold.doubleValue, k).function
    },
    SqlFunction("crop_image", "image, box", "The part of an image inside a box.", columns = 2) {
      case Seq() => CropImage
    },
    SqlFunction("embed", "input, model[, prompt]", "The features of an image or a text.") {
      case Seq(model: String)                 => Embedder(model).function
      case Seq(model: String, prompt: String) => Embedder(model, prompt = prompt).function
    },
    SqlFunction("rerank", "query, text, model", "How well a text answers a query.", columns = 2) {
      case Seq(model: String) => Reranker(model).function
    },
    SqlFunction("tag", "text, model", "The names or other spans in a text.") {
      case Seq(model: String) => Tagger(model).function
    },
    SqlFunction(
      "chunk_text",
      "text, model[, max_tokens[, overlap]]",
      "A text in chunks that fit the model."
    ) {
      case Seq(model: String)                          => ChunkText.of(model, None, 0)
      case Seq(model: String, most: Int)               => ChunkText.of(model, Some(most), 0)
      case Seq(model: String, most: Int, overlap: Int) => ChunkText.of(model, Some(most), overlap)
      case Seq(model: String, null, overlap: Int)      => ChunkText.of(model, None, overlap)
    },
    SqlFunction("image_error", "input", "Why an image cannot be read, or null.") { case Seq() =>
      ImageError
    },
    SqlFunction(
      "read_file",
      "path[, timeout]",
      "The bytes at a path or URL; null if it is missing."
    )(
      reading(ReadFunction.MissingIsNull)
    ),
    SqlFunction("try_read_file", "path[, timeout]", "The content at a path or URL, or the error.")(
      reading(ReadFunction.GiveReasons)
    )
  ).foreach(extensions.injectFunction)

  private def classifying: PartialFunction[Seq[Any], Classifier] = {
    case Seq(model: String)                                  => Classifier(model)
    case Seq(model: String, Texts(labels))                   => Classifier(model, labels = labels)
    case Seq(model: String, Texts(labels), template: String) =>
      Classifier(model, labels = labels, template = template)
    case others :+ (k: Int)
        if !others.exists(_.isInstanceOf[Int]) && classifying.isDefinedAt(others) =>
      classifying(others).withTopK(k)
  }

  private def reading(failures: ReadFunction.Failures): PartialFunction[Seq[Any], ReadFunction] = {
    case Seq()                => ReadFunction.of(SparkSession.active, failures)
    case Seq(timeout: Number) => ReadFunction.of(SparkSession.active, failures, timeout.doubleValue)
  }
}
