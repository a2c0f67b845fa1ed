package sparkdeep.runtime.text

import java.nio.charset.StandardCharsets.UTF_8

import scala.annotation.tailrec

import sparkdeep.models.Constants
import sparkdeep.runtime.text.CodePoints.countBelow

/**
 * Splits a text into chunks that fit a model. Python's `Chunker` takes the same steps.
 *
 * A block of the text is tokenized once, to see about how far a chunk can reach. A piece of text can have
 * other tokens by itself than in its place, so each chunk is then counted as the model will.
 *
 * @param maxTokens includes the special tokens, and whichever of `prompts` is used
 */
private[sparkdeep] final class Chunker(
    tokenizer: Tokenizer,
    prompts: Seq[String],
    maxTokens: Int,
    overlap: Int
) {
  private val spare = Constants("chunks.spare_tokens")
  private val longestFirst = prompts.sortBy(prompt => -tokenizer.count(prompt))

  /** For the text's own tokens. */
  val room: Int = maxTokens - tokenizer.count(longestFirst.head)

  /** Hands each chunk's text, start and end to `emit`. */
  def chunks(data: Array[Byte])(emit: (String, Int, Int) => Unit): Unit = {
    var (rest, offset) = ("", 0)
    var covered = 0 // Where the last chunk ended in the block.
    for ((piece, isLast) <- pieces(data)) {
      val block = new Block(new CodePoints(rest + piece), isLast)
      var start = 0
      while (covered < block.text.length && block.isEnoughFrom(start))
        block.end(start, covered) match {
          case None      => start = covered // The overlap leaves no room.
          case Some(end) =>
            emit(block.text.slice(start, end), offset + start, offset + end)
            start = block.nextStart(start, end)
            covered = end
        }
      rest = block.text.slice(start, block.text.length)
      offset += start
      covered -= start
    }
  }

  private final class Block(val text: CodePoints, isLast: Boolean) {
    private val starts = tokenizer.encode(Seq(text.text), withSpecial = false)(_.spans.map(_._1))
    private val breaks = new Breaks(text)

    /** What is left of a block waits for the next piece, unless it is enough for a chunk. */
    def isEnoughFrom(start: Int): Boolean = isLast || start < text.length / 2 ||
      starts.length - countBelow(starts, start) > room + spare

    /** Where the chunk from `start` ends, which is past `after`. */
    def end(start: Int, after: Int): Option[Int] = {
      @tailrec
      def within(limit: Int): Option[Int] = {
        val end = if (isLast && limit == text.length) limit else breaks.best(after, limit)
        val tooMany = excess(text.slice(start, end))
        if (tooMany <= 0) Some(end)
        // One character with more tokens than fit is a chunk even so.
        else if (end == after + 1) Some(end).filter(_ => start == after)
        else {
          val earlier = starts.lift(countBelow(starts, end) - tooMany)
          within(earlier.filter(at => after < at && at < end).getOrElse((after + end) / 2))
        }
      }
      within(starts.lift(countBelow(starts, start) + room).fold(text.length)(_.max(after + 1)))
    }

    def nextStart(start: Int, end: Int): Int =
      if (overlap == 0 || starts.isEmpty) end
      else breaks.firstWord(starts((countBelow(starts, end) - overlap).max(0)).max(start + 1), end)
  }

  /** How many tokens too many. Shorter prompts matter only if the longest only just fits. */
  private def excess(text: String): Int = {
    def withPrompt(prompt: String): Int = tokenizer.count(prompt + text) - maxTokens
    val first = withPrompt(longestFirst.head)
    if (-spare < first && first <= 0) (first +: longestFirst.tail.map(withPrompt)).max
    else first
  }

  /** The text, cut between characters, and whether each piece is the last. */
  private def pieces(data: Array[Byte]): Iterator[(String, Boolean)] = {
    def endOf(start: Int): Int = {
      val end = start + Constants("chunks.piece_bytes").min(data.length - start)
      if (end == data.length) end
      else (end until end - 4 by -1).find(at => (data(at) & 0xc0) != 0x80).getOrElse(end)
    }
    Iterator.iterate(0)(endOf).takeWhile(_ < data.length).map { start =>
      (new String(data, start, endOf(start) - start, UTF_8), endOf(start) == data.length)
    }
  }
}
