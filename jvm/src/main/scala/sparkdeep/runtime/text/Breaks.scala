package sparkdeep.runtime.text

import java.util.BitSet
import java.util.regex.Pattern

import scala.collection.mutable

import sparkdeep.models.{Catalog, Description}
import sparkdeep.runtime.text.CodePoints.countBelow

/**
 * Where a text may be cut. `text-breaks.json` has the regular expressions, which `breaks.py` explains.
 * Each kind of cut is looked for only when it is needed.
 */
private[text] final class Breaks(block: CodePoints) {
  import Breaks._

  private val cuts = mutable.Map.empty[String, Array[Int]]

  /** For each place, whether a cut there would part a heading from what follows it. */
  private lazy val isInHeading = {
    val flags = new BitSet
    for ((_, pattern) <- Headings) eachMatch(pattern)((start, end) => flags.set(start + 1, end + 1))
    flags
  }

  /**
   * The last cut of the best kind that is past `after`, and at most at `limit`. If it can, it leaves more
   * than spaces behind it, and no heading at the end.
   */
  def best(after: Int, limit: Int): Int = {
    val spaces = Spaces.matcher(block.text).region(block.index(after), block.index(limit))
    val floor = if (spaces.lookingAt()) block.place(spaces.end) else after
    val candidates = for {
      avoidsHeadings <- Iterator(true, false)
      places <- Cuts.iterator.map { case (kind, _) => ofKind(kind) }
      index <- (countBelow(places, floor + 1) until countBelow(places, limit + 1)).reverseIterator
      if !(avoidsHeadings && isInHeading.get(places(index)))
    } yield places(index)
    if (candidates.hasNext) candidates.next() else limit
  }

  /** The first place from `start` on where a word starts, or else a character, or `end`. */
  def firstWord(start: Int, end: Int): Int =
    Iterator("word", "character with its marks")
      .map(ofKind)
      .map(places => places.applyOrElse(countBelow(places, start), (_: Int) => end))
      .find(_ < end)
      .getOrElse(end)

  private def ofKind(kind: String): Array[Int] = cuts.getOrElseUpdate(
    kind, {
      val ends = Array.newBuilder[Int]
      eachMatch(Cuts.toMap.apply(kind))((_, end) => ends += end)
      ends.result()
    }
  )

  private def eachMatch(pattern: Pattern)(visit: (Int, Int) => Unit): Unit = {
    val matcher = pattern.matcher(block.text)
    while (matcher.find()) visit(block.place(matcher.start), block.place(matcher.end))
  }
}

private object Breaks {
  private val rules = Description.parse(Catalog.resource("catalog/text-breaks.json"))

  private def compiled(pattern: String): Pattern = Pattern.compile(
    rules.namedTexts("parts").foldLeft(pattern) { case (text, (name, part)) =>
      text.replace(name, part)
    }
  )

  private def patterns(section: String): Seq[(String, Pattern)] =
    rules.namedTexts(section).map { case (name, pattern) => name -> compiled(pattern) }

  private val Cuts = patterns("cuts")
  private val Headings = patterns("headings")
  private val Spaces = compiled(rules.text("spaces"))
}
