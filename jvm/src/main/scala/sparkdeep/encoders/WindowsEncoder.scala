package sparkdeep.encoders

import java.nio.charset.StandardCharsets.UTF_8

import scala.collection.mutable

import sparkdeep.models.{Constants, Description}
import sparkdeep.runtime.Dense
import sparkdeep.runtime.text.{CodePoints, TokenizedRow, Tokenizer, Tokens, Words}

/**
 * A whole text, as windows of tokens that overlap, for a tagger. Where two windows overlap, each decides
 * the half that is nearer to its middle. So each word is tagged once, with text on both of its sides. A
 * row's tensor has the scores of each word.
 */
private[sparkdeep] case object WindowsEncoder extends TokenEncoder {
  private val Limit = Constants("tagging.max_bytes")

  override protected def maxBytes: Int = Limit + 1

  /** With its tokens and their scores, so that few long texts are tagged at a time. */
  override def bytes(texts: Input): Long = super.bytes(texts) * 25

  protected def tokenized(
      texts: Input,
      tokenizer: Tokenizer,
      description: Description
  ): Either[String, TokenizedRow] = Either.cond(
    texts.head.length <= Limit,
    words(new CodePoints(new String(texts.head, UTF_8)), tokenizer, description),
    s"the text is over the limit of ${Limit >> 20} MiB. Split it with chunk_text"
  )

  private def words(text: CodePoints, tokenizer: Tokenizer, description: Description): Words = {
    val allIds = new mutable.ArrayBuilder.ofLong
    val wordFirsts, wordStarts, wordEnds = new mutable.ArrayBuilder.ofInt
    var (count, lastEnd) = (0, 0)
    eachToken(text, tokenizer, description) { (id, start, end, continues) =>
      if (!continues || count == 0) {
        if (count > 0) wordEnds += lastEnd
        wordFirsts += count
        wordStarts += start
      }
      allIds += id
      count += 1
      lastEnd = end
    }
    if (count > 0) wordEnds += lastEnd

    val (ids, firsts) = (allIds.result(), wordFirsts.result())
    val (before, after) = tokenizer.encode(Seq("a")) { example =>
      val isAdded = example.isAdded
      (example.ids.take(isAdded.indexOf(false)), example.ids.drop(isAdded.lastIndexOf(false) + 1))
    }
    val room = description.number("max_length").toInt - before.length - after.length
    val overlap = room / Constants("tagging.overlap_divisor")
    val offsets = 0 until (count - overlap).max(1) by room - overlap
    val windows =
      offsets.map(at => new Tokens(Array.concat(before, ids.slice(at, at + room), after)))
    val borders =
      0 +: offsets.tail.map(at => CodePoints.countBelow(firsts, at + overlap / 2)) :+ firsts.length
    val places = offsets.indices.map { window =>
      firsts.slice(borders(window), borders(window + 1)).map(_ - offsets(window) + before.length)
    }
    new Words(windows, text, wordStarts.result(), wordEnds.result(), places)
  }

  /**
   * Visits each token's id, start and end, and whether transformers takes it to continue a word. The
   * tokenizer needs far more memory than the text, so it gets a block at a time.
   */
  private def eachToken(text: CodePoints, tokenizer: Tokenizer, description: Description)(
      visit: (Long, Int, Int, Boolean) => Unit
  ): Unit = {
    val (size, unknown) =
      (Constants("tagging.block_characters"), description.optionalNumber("unknown_id"))
    val hasWordPieces = description.flag("word_pieces")
    def stopOf(offset: Int): Int =
      if (offset + size >= text.length) text.length
      else
        (offset + size - 1 to offset + size / 2 by -1)
          .find(at => text.slice(at, at + 1) == " ")
          .getOrElse(offset + size)
    for (offset <- Iterator.iterate(0)(stopOf).takeWhile(_ < text.length))
      tokenizer.encode(Seq(text.slice(offset, stopOf(offset))), withSpecial = false) { found =>
        val (pieces, spans) = (found.pieces, found.spans)
        for (i <- spans.indices) {
          val (start, end) = (offset + spans(i)._1, offset + spans(i)._2)
          val continues =
            if (hasWordPieces) pieces(i).codePointCount(0, pieces(i).length) != end - start
            else start > 0 && !text.slice(start - 1, start + 1).contains(" ")
          visit(found.ids(i), start, end, continues && !unknown.contains(found.ids(i).toDouble))
        }
      }
  }

  override def join: Option[(Seq[Dense], Any) => Dense] = Some { (parts, note) =>
    val (words, classes) = (note.asInstanceOf[Words], parts.head.shape.last)
    val scores = new Array[Float](words.starts.length * classes)
    var word = 0
    for ((part, places) <- parts.zip(words.firstTokens); own = part.floats; place <- places) {
      System.arraycopy(own, place * classes, scores, word * classes, classes)
      word += 1
    }
    new Dense(Seq(word, classes), scores)
  }
}
