import java.nio.file.{Path, Paths}

import org.apache.spark.sql.{Column, DataFrame, SparkSession}
import org.apache.spark.sql.functions.col

import sparkdeep.catalyst.Expressions
import sparkdeep.execution.{
  ChunkText,
  CropImage,
  DecodeImage,
  ImageError,
  ModelResolver,
  ReadFunction
}
import sparkdeep.models.{Catalog, CatalogEntry, Store}
import sparkdeep.search.Nearest
import sparkdeep.sources.FileSource

/** Deep-learning models as Spark column functions. See `ModelFunction` and its subclasses. */
package object sparkdeep {

  /**
   * The images in a folder, file, glob or list of them, as `path`, `folder` and `content`. Nothing
   * is decoded. `options` are those of Spark's file sources.
   */
  def readImages(
      path: Locations,
      recursive: Boolean = true,
      sample: Double = 1.0,
      seed: Long = 0,
      stream: Boolean = false,
      options: Map[String, String] = Map.empty
  ): DataFrame = FileSource(path.all, true, recursive, sample, seed, stream, options).read(session)

  /** `readImages` for files of any name. */
  def readFiles(
      path: Locations,
      recursive: Boolean = true,
      sample: Double = 1.0,
      seed: Long = 0,
      stream: Boolean = false,
      options: Map[String, String] = Map.empty
  ): DataFrame = FileSource(path.all, false, recursive, sample, seed, stream, options).read(session)

  /**
   * The bytes at a path, URI or URL. A missing file gives a null; any other failure fails the task.
   * `timeout` is the seconds that one attempt at a download may take.
   */
  def readFile(path: Column, timeout: Double): Column =
    Expressions.call(ReadFunction.of(session, ReadFunction.MissingIsNull, timeout), path)
  def readFile(path: Column): Column = readFile(path, ReadFunction.DefaultTimeoutSeconds)
  def readFile(path: String, timeout: Double): Column = readFile(col(path), timeout)
  def readFile(path: String): Column = readFile(col(path))

  /** `readFile` as `struct<content, error>`. No cell fails the job. */
  def tryReadFile(path: Column, timeout: Double): Column =
    Expressions.call(ReadFunction.of(session, ReadFunction.GiveReasons, timeout), path)
  def tryReadFile(path: Column): Column = tryReadFile(path, ReadFunction.DefaultTimeoutSeconds)
  def tryReadFile(path: String, timeout: Double): Column = tryReadFile(col(path), timeout)
  def tryReadFile(path: String): Column = tryReadFile(col(path))

  /** Spark's image struct: upright, on white, BGR. Null for an image that cannot be read. */
  def decodeImage(image: Column): Column = Expressions.call(DecodeImage, image)
  def decodeImage(image: String): Column = decodeImage(col(image))

  /**
   * The part of the upright photo inside `box`, a struct of `left`, `top`, `right` and `bottom` in pixels,
   * as Spark's image struct. Null if nothing of the photo is in it, or the image cannot be read.
   */
  def cropImage(image: Column, box: Column): Column = Expressions.call(CropImage, image, box)
  def cropImage(image: String, box: String): Column = cropImage(col(image), col(box))

  /** Why an image cannot be read. Null for one that can. */
  def imageError(image: Column): Column = Expressions.call(ImageError, image)
  def imageError(image: String): Column = imageError(col(image))

  /**
   * The text in chunks: `array<struct<text, start, end>>`, with places in code points. With the model's
   * special tokens and any of its prompts, each has at most `maxTokens`, by default as many as the model
   * reads. Cuts fall at paragraphs, else sentences, else words. A chunk starts with up to `overlap` tokens
   * of the one before it. With none, the chunks add up to the text.
   */
  def chunkText(text: Column, model: String, maxTokens: Integer = null, overlap: Int = 0): Column =
    Expressions.call(ChunkText.of(model, Option(maxTokens).map(_.intValue), overlap), text)
  def chunkText(text: String, model: String): Column = chunkText(col(text), model)
  def chunkText(text: String, model: String, maxTokens: Integer): Column =
    chunkText(col(text), model, maxTokens)
  def chunkText(text: String, model: String, maxTokens: Integer, overlap: Int): Column =
    chunkText(col(text), model, maxTokens, overlap)

  /**
   * For each query, its `k` nearest rows of `corpus`, exactly: `query` and `match` (structs of each side's
   * columns), `score`, and `rank` from 1. `metric` is `cosine`, `dot` or `euclidean`. The search runs in
   * this call. A vector that is null or holds a null, NaN or infinity matches nothing, and by cosine nor
   * does a zero vector.
   */
  def nearest(
      queries: DataFrame,
      corpus: DataFrame,
      queryCol: String,
      corpusCol: String,
      k: Int = 10,
      metric: String = "cosine"
  ): DataFrame = Nearest(queries, corpus, queryCol, corpusCol, k, metric)

  /** The catalog entries that match every filter given, in any letter case. */
  def listModels(
      name: String = null,
      input: String = null,
      task: String = null,
      dataset: String = null,
      layers: Integer = null,
      features: Integer = null,
      license: String = null
  ): Seq[CatalogEntry] = Catalog.entries.filter { e =>
    Seq[Any](name, input, task, dataset, layers, features, license)
      .zip(Seq[Any](e.name, e.input, e.task, e.dataset, e.layers, e.features, e.license))
      .forall { case (wanted, has) =>
        wanted == null || wanted.toString.equalsIgnoreCase(has.toString)
      }
  }

  /** Fills the cache with a model or, given `out`, writes it there. Gives the model's folder. */
  def fetch(model: String, out: String = null): Path = {
    val stored = ModelResolver.resolve(model, checkHashes = true)
    if (out == null) stored.folder else Store.write(stored, Paths.get(out))
  }

  private def session: SparkSession = SparkSession.builder().getOrCreate()
}
