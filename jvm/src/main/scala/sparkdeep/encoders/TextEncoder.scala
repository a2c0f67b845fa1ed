package sparkdeep.encoders

import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Files
import java.util.Arrays

import scala.annotation.tailrec
import scala.util.control.NonFatal

import ai.djl.huggingface.tokenizers.{Encoding, HuggingFaceTokenizer}
import org.apache.spark.sql.types.{DataType, NullType, StringType}
import org.apache.spark.unsafe.types.UTF8String

import sparkdeep.ModelException
import sparkdeep.models.{Constants, Description}
import sparkdeep.runtime.{Engines, Feed, LoadedModel, UnreadFile, Signature}

/**
 * A text, as its tokens' ids. Texts run with those of their own length. They are padded only for a
 * model of a fixed length, and for a GPU, which needs large runs. Its note on a row is the number of tokens.
 *
 * @param keepsEnd whether a long text loses its start, and not its end
 */
private[sparkdeep] final case class TextEncoder(keepsEnd: Boolean)
    extends Encoder
    with SoleArgument {
  import TextEncoder._

  /** UTF-8, which need not be valid. */
  type Input = Array[Byte]

  protected def expected: String = "A text is a string column"

  def readerOf(dataType: DataType): Option[Any => Input] = dataType match {
    case _: StringType | NullType => Some(value => copyOf(value.asInstanceOf[UTF8String]))
    case _                        => None
  }

  def fromExternal(value: Any): Input = value match {
    case null => null
    // Java would write a lone surrogate as a question mark, which is a token.
    case text: String => copyOf(UTF8String.fromString(text.replaceAll("\\p{Cs}", "\ufffd")))
    case other        =>
      throw new IllegalArgumentException(s"A text is a String, not a ${other.getClass.getName}.")
  }

  private def copyOf(text: UTF8String): Input = {
    val (source, data) = (text.getByteBuffer, new Array[Byte](text.numBytes.min(MaxBytes)))
    if (keepsEnd) source.position(source.limit() - data.length)
    source.get(data)
    data
  }

  def bytes(text: Input): Long = text.length.toLong

  def identifyingBytes(text: Input): Option[Seq[Array[Byte]]] = Some(Seq(text))

  def needsOfGraph(description: Description, signature: Signature): Option[String] = {
    val fits = signature.inputs.exists(_.name == Ids) && signature.inputs.forall { input =>
      Inputs(input.name) && input.element.name.matches("int32|int64") && input.rowShape == Seq(-1)
    }
    if (fits) None
    else Some("input_ids, and at most attention_mask and token_type_ids: integers of any length")
  }

  def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int =
    (previous * Constants("text.batch_growth"))
      .min(Constants("text.max_batch"))
      .max(Constants("text.first_batch"))

  def encode(texts: IndexedSeq[Input], model: LoadedModel): EncodedBatch = {
    val tokenizer = model.part("tokenizer")(loadTokenizer(model))
    val encoded = texts.zipWithIndex.map { case (text, row) =>
      val ids = UnreadFile.reason(text).toLeft(tokenIds(text, tokenizer, model.description))
      (ids.filterOrElse(_.nonEmpty, "the text has no tokens"), row)
    }
    val (graph, description) = (model.graph(), model.description)
    val tokens = Constants(if (model.gpu.isEmpty) "text.cpu_run_tokens" else "text.gpu_run_tokens")
    val paddingId = description.optionalNumber("padding_id").map(_.toLong)
    val pads = paddingId.nonEmpty && model.gpu.nonEmpty && description.text("pooling") == "none" &&
      graph.signature.inputs.exists(_.name == Mask)
    val longest = description.number("max_length").toInt
    val byLength =
      encoded.collect { case (Right(ids), row) => (ids, row) }.groupBy { case (ids, _) =>
        if (description.flag("fixed_length")) longest
        else if (pads) paddedLength(ids.length).min(longest)
        else ids.length
      }
    val groups = for {
      (length, all) <- byLength.toVector
      (ids, rows) <- all.grouped((tokens / length).max(1)).map(_.unzip)
    } yield {
      def values(input: String, own: Array[Long]): Array[Long] = {
        val row = new Array[Long](length)
        if (input == Ids) own.copyToArray(row)
        if (input == Ids) Arrays.fill(row, own.length, length, paddingId.getOrElse(0L))
        if (input == Mask) Arrays.fill(row, 0, own.length, 1L)
        row
      }
      val feeds = graph.signature.inputs.map { input =>
        new Feed(input, Seq(length), (i, out) => out(values(input.name, ids(i))))
      }
      Group(rows, feeds, graph, rows.size, notes = ids(_).length)
    }
    EncodedBatch(groups, encoded.collect { case (Left(reason), row) => row -> reason }.toMap)
  }

  /** The prompt and the text, truncated. Of a long text, only the end that is kept is tokenized. */
  private def tokenIds(
      text: Input,
      tokenizer: HuggingFaceTokenizer,
      description: Description
  ): Array[Long] = {
    val data = Array.concat(description.text("prompt").getBytes(UTF_8), text)
    val longest = description.number("max_length").toInt
    val enough = longest + SpareTokens

    @tailrec
    def tokenize(size: Int): Encoding = {
      val length = size.min(data.length)
      val part = new String(data, if (keepsEnd) data.length - length else 0, length, UTF_8)
      // Java and Python differ on how many replacements a run of bad bytes gets.
      val tokens = tokenizer.encode(Replacements.replaceAllIn(part, "\ufffd"), true, false)
      if (length == data.length || tokens.getIds.length >= enough) tokens else tokenize(size * 8)
    }

    val tokens = tokenize(enough * BytesPerToken)
    val (ids, excess) = (tokens.getIds, tokens.getIds.length - longest)
    if (excess <= 0) ids
    else {
      val added = tokens.getSpecialTokenMask // Tokens such as [CLS], which stay at either end.
      val start = if (keepsEnd) added.indexOf(0L) else added.lastIndexOf(0L) + 1 - excess
      Array.concat(ids.take(start), ids.drop(start + excess))
    }
  }
}

private[sparkdeep] object TextEncoder {
  def of(description: Description): TextEncoder =
    TextEncoder(keepsEnd = description.text("truncation_side") == "left")

  private val Ids = "input_ids"
  private val Mask = "attention_mask"
  private val Inputs = Set(Ids, Mask, "token_type_ids")
  private val MaxBytes = Constants("text.max_bytes")
  private val BytesPerToken = Constants("text.bytes_per_token")
  private val SpareTokens = Constants("text.spare_tokens")
  private val Replacements = "\ufffd{2,}".r

  /** 16, 32, 48, 64, 96, 128, 192 and so on. */
  private def paddedLength(tokens: Int): Int = {
    val step = (Integer.highestOneBit(tokens) / 2).max(Constants("text.gpu_length_step"))
    (tokens + step - 1) / step * step
  }

  private def loadTokenizer(model: LoadedModel): HuggingFaceTokenizer = {
    Engines.tokenizers()
    val name = model.description.text("tokenizer")
    val options = java.util.Map.of("padding", "false", "truncation", "false")
    val file = Files.newInputStream(model.stored.folder.resolve(name))
    try Engines.silently(HuggingFaceTokenizer.newInstance(file, options))
    catch {
      case NonFatal(e) =>
        throw new ModelException(s"$name of ${model.name} is damaged: ${e.getMessage}")
    } finally file.close()
  }
}
