package sparkdeep.runtime.text

import java.nio.charset.StandardCharsets.UTF_8

import scala.annotation.tailrec

import sparkdeep.models.{Constants, Description}

/** One sequence for the graph. No `types` means that all are 0. */
private[sparkdeep] final class Tokens(
    val ids: Array[Long],
    val types: Array[Long] = Array.emptyLongArray,
    val isTruncated: Boolean = false
)

/** A row's sequences for the graph. It is also the encoder's note on that row. */
private[sparkdeep] class TokenizedRow(val sequences: Seq[Tokens]) {
  val isTruncated: Boolean = sequences.exists(_.isTruncated)
}

/**
 * A text's windows and words. For each window, `firstTokens` has the places in it of the first tokens of
 * the words that it decides.
 */
private[sparkdeep] final class Words(
    windows: Seq[Tokens],
    val text: CodePoints,
    val starts: Array[Int],
    val ends: Array[Int],
    val firstTokens: Seq[Array[Int]]
) extends TokenizedRow(windows)

/** Texts as a model's tokens, truncated as Hugging Face's tokenizers would. */
private[sparkdeep] object Tokens {
  val MaxBytes: Int = Constants("text.max_bytes")
  private val Spare = Constants("text.spare_tokens")
  private val BytesPerToken = Constants("text.bytes_per_token")

  /**
   * The prompt and one text or a pair, with the model's special tokens. A pair that is too long loses
   * tokens of its longer text, or with `keepsSecond` of the first.
   */
  def of(
      texts: Seq[Array[Byte]],
      tokenizer: Tokenizer,
      description: Description,
      prompt: String = "",
      keepsSecond: Boolean = false
  ): Tokens = {
    val keepsEnd = description.text("truncation_side") == "left"
    val longest = description.number("max_length").toInt
    def kept(data: Array[Byte], size: Int): Array[Byte] =
      if (data.length <= size) data else if (keepsEnd) data.takeRight(size) else data.take(size)
    val seen = Array.concat(prompt.getBytes(UTF_8), kept(texts.head, MaxBytes)) +:
      texts.tail.map(kept(_, MaxBytes))

    def truncated(tokens: Encoding, places: Seq[Seq[Int]]): Tokens = {
      val counts = places.map(_.size)
      val room = longest - (tokens.ids.length - counts.sum)
      val dropped = places.zip(shares(counts, room, keepsSecond)).flatMap { case (own, share) =>
        if (keepsEnd) own.dropRight(share) else own.drop(share)
      }
      val left = Array.range(0, tokens.ids.length).filterNot(dropped.toSet)
      new Tokens(left.map(tokens.ids), left.map(tokens.types), isTruncated = true)
    }

    // Of a long text, only as much is tokenized as it takes to know the result.
    @tailrec
    def tokenize(size: Int): Tokens =
      tokenizer.encode(seen.map(data => new String(kept(data, size), UTF_8))) { tokens =>
        if (tokens.ids.length <= longest && seen.forall(_.length <= size))
          Some(new Tokens(tokens.ids, tokens.types, texts.exists(_.length > MaxBytes)))
        else {
          val places = placesByText(tokens, texts.size)
          val total = places.map(_.size).sum
          val isEnough = seen.zip(places).forall { case (data, own) =>
            data.length <= size || own.size >= longest.max(total - own.size) + Spare
          }
          if (isEnough) Some(truncated(tokens, places)) else None
        }
      } match {
        case Some(tokens) => tokens
        case None         => tokenize(size * 8)
      }

    tokenize((longest + Spare) * BytesPerToken)
  }

  /** Where each text's own tokens are, among those that the tokenizer adds. */
  private def placesByText(tokens: Encoding, texts: Int): Seq[Seq[Int]] = {
    val (isAdded, isOfSecond) = (tokens.isAdded, tokens.isOfSecond)
    val (second, first) = isAdded.indices.filterNot(isAdded(_)).partition(isOfSecond(_))
    Seq(first, second).take(texts)
  }

  /** How many tokens each text keeps, when together they have more than `room`. */
  private def shares(counts: Seq[Int], room: Int, keepsSecond: Boolean): Seq[Int] =
    if (counts.size == 1) Seq(room)
    else if (keepsSecond) Seq(room - counts(1), counts(1))
    else {
      val ofShorter = counts.min.min(room / 2)
      val both = Seq(ofShorter, room - ofShorter)
      if (counts(0) > counts(1)) both.reverse else both
    }
}
