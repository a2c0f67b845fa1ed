package sparkdeep.encoders

import java.nio.ByteBuffer
import java.util.Arrays

import scala.collection.mutable

import sparkdeep.models.{Constants, Description}
import sparkdeep.runtime.{Feed, LoadedModel, Signature, UnreadFile}
import sparkdeep.runtime.text.{TokenizedRow, Tokenizer, Tokens}

/**
 * What the encoders of text share. Sequences of tokens run with those of their own length. They are padded
 * only for a model of a fixed length, and for a GPU, which needs large runs.
 */
private[sparkdeep] trait TokenEncoder extends Encoder with TextArguments {
  import TokenEncoder._

  protected def prompt: String = ""

  /** One byte more than is looked at tells that a text is longer. */
  override protected def maxBytes: Int = Tokens.MaxBytes + 1

  /** A `Left` is why the row cannot be read. */
  protected def tokenized(
      texts: Input,
      tokenizer: Tokenizer,
      description: Description
  ): Either[String, TokenizedRow]

  def identifyingBytes(texts: Input): Option[Seq[Array[Byte]]] =
    if (takesPair) None else Some(texts)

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

  def encode(rows: IndexedSeq[Input], model: LoadedModel): EncodedBatch = {
    val tokenizer = model.part("tokenizer") {
      new Tokenizer(model.stored.folder.resolve(model.description.text("tokenizer")), model.name)
    }
    val seen = mutable.Map.empty[Seq[ByteBuffer], (Int, Either[String, TokenizedRow])]
    val encoded = rows.zipWithIndex.map { case (texts, row) =>
      def own = texts
        .flatMap(UnreadFile.reason(_).toList)
        .headOption
        .fold(tokenized(texts, tokenizer, model.description))(Left(_))
        .filterOrElse(_.sequences.head.ids.nonEmpty, "the text has no tokens")
      val (first, found) = seen.getOrElseUpdate(texts.map(ByteBuffer.wrap), (row, own))
      (row, first, found)
    }
    val readable = encoded.collect {
      case (row, first, Right(found)) if row == first => row -> found
    }
    EncodedBatch(
      groups(readable, tokenizer, model),
      unreadable = encoded.collect { case (row, _, Left(reason)) => row -> reason }.toMap,
      repeats = encoded.collect { case (row, first, Right(_)) if first < row => row -> first },
      truncated = encoded.count(_._3.exists(_.isTruncated))
    )
  }

  private def groups(
      rows: IndexedSeq[(Int, TokenizedRow)],
      tokenizer: Tokenizer,
      model: LoadedModel
  ): Seq[Group] = {
    val (graph, description) = (model.graph(), model.description)
    val tokens = Constants(if (model.gpu.isEmpty) "text.cpu_run_tokens" else "text.gpu_run_tokens")
    val paddingId = description.optionalNumber("padding_id").map(_.toLong)
    val pads = paddingId.nonEmpty && model.gpu.nonEmpty && description.text("pooling") == "none" &&
      graph.signature.inputs.exists(_.name == Mask)
    val (longest, isFixed) =
      (description.number("max_length").toInt, description.flag("fixed_length"))
    val inPrompt = promptLength(prompt, tokenizer)
    val parts = for {
      (row, found) <- rows
      (sequence, index) <- found.sequences.zipWithIndex
    } yield new Part(row, index, sequence, found)
    val byLength = parts.groupBy { part =>
      val own = part.sequence.ids.length
      if (isFixed) longest else if (pads) paddedLength(own).min(longest) else own
    }
    for ((length, alike) <- byLength.toVector; some <- alike.grouped((tokens / length).max(1)))
      yield {
        def values(input: String, own: Tokens): Array[Long] = {
          val row = new Array[Long](length)
          input match {
            case Ids =>
              own.ids.copyToArray(row)
              Arrays.fill(row, own.ids.length, length, paddingId.getOrElse(0L))
            case Mask       => Arrays.fill(row, 0, own.ids.length, 1L)
            case PromptMask => Arrays.fill(row, 0, inPrompt.min(own.ids.length), 1L)
            case _          => own.types.copyToArray(row)
          }
          row
        }
        val feeds = graph.signature.inputs.map { input =>
          new Feed(input, Seq(length), (i, out) => out(values(input.name, some(i).sequence)))
        }
        Group(some.map(_.row), feeds, graph, some.size, some(_).note, some(_).index)
      }
  }
}

private object TokenEncoder {
  private val Ids = "input_ids"
  private val Mask = "attention_mask"
  private val PromptMask = "prompt_mask" // For a model whose pooling leaves the prompt out.
  private val Inputs = Set(Ids, Mask, PromptMask, "token_type_ids")

  private final class Part(
      val row: Int,
      val index: Int,
      val sequence: Tokens,
      val note: TokenizedRow
  )

  /** As sentence-transformers counts it: with the special token before it, not the one after. */
  private def promptLength(prompt: String, tokenizer: Tokenizer): Int =
    if (prompt.isEmpty) 0
    else
      tokenizer.encode(Seq(prompt))(own =>
        own.ids.length - own.isAdded.takeRight(1).count(identity)
      )

  /** 16, 32, 48, 64, 96, 128, 192 and so on. */
  private def paddedLength(tokens: Int): Int = {
    val step = (Integer.highestOneBit(tokens) / 2).max(Constants("text.gpu_length_step"))
    (tokens + step - 1) / step * step
  }
}
