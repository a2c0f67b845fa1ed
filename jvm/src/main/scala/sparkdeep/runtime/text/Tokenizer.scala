package sparkdeep.runtime.text

import java.nio.file.{Files, Path}

import scala.util.control.NonFatal

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer
import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary.LIB

import sparkdeep.ModelException
import sparkdeep.runtime.Engines

/**
 * A `tokenizer.json`, with no padding or truncation. DJL's own `encode` makes several Java objects for
 * each token, so this asks its native library for just what is read.
 */
private[sparkdeep] final class Tokenizer(file: Path, modelName: String) extends AutoCloseable {
  Engines.tokenizers()

  private val loaded = {
    val options = java.util.Map.of("padding", "false", "truncation", "false")
    val stream = Files.newInputStream(file)
    try Engines.silently(HuggingFaceTokenizer.newInstance(stream, options))
    catch {
      case NonFatal(e) =>
        throw new ModelException(s"${file.getFileName} of $modelName is damaged: ${e.getMessage}")
    } finally stream.close()
  }

  /** Encodes one text or a pair. The `Encoding` is valid only inside `read`. */
  def encode[A](texts: Seq[String], withSpecial: Boolean = true)(read: Encoding => A): A = {
    val handle =
      if (texts.size == 1) LIB.encode(loaded.getHandle, texts.head, withSpecial)
      else LIB.encodeDual(loaded.getHandle, texts.head, texts(1), withSpecial)
    try read(new Encoding(handle))
    finally LIB.deleteEncoding(handle)
  }

  /** How many tokens the texts have, with the special ones. */
  def count(texts: String*): Int = encode(texts)(_.ids.length)

  def close(): Unit = loaded.close()
}

/** Each member has a value for each token. */
private[sparkdeep] final class Encoding(handle: Long) {
  lazy val ids: Array[Long] = LIB.getTokenIds(handle)
  def types: Array[Long] = LIB.getTypeIds(handle)
  def pieces: Array[String] = LIB.getTokens(handle)

  /** Whether it is one such as [CLS], which the tokenizer adds. */
  def isAdded: Array[Boolean] = LIB.getSpecialTokenMask(handle).map(_ != 0)

  /** Whether it is of the second text of a pair. */
  def isOfSecond: Array[Boolean] = LIB.getSequenceIds(handle).map(_ == 1)

  /** Its start and end, in code points. Only an encoding with no special tokens has these. */
  def spans: Array[(Int, Int)] =
    LIB.getTokenCharSpans(handle).map(span => (span.getStart, span.getEnd))
}
