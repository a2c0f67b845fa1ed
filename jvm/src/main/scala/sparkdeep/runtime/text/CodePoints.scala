package sparkdeep.runtime.text

/** A text whose places count code points, as Python's do. Java's count two for an emoji. */
private[sparkdeep] final class CodePoints(val text: String) {
  val length: Int = text.codePointCount(0, text.length)
  private val isPlain = length == text.length
  private lazy val indices = Array.iterate(0, length + 1)(text.offsetByCodePoints(_, 1))

  /** From a place to Java's index, and back. */
  def index(place: Int): Int = if (isPlain) place else indices(place)
  def place(index: Int): Int = if (isPlain) index else CodePoints.countBelow(indices, index)

  def slice(start: Int, end: Int): String = text.substring(index(start), index(end.min(length)))
}

private[sparkdeep] object CodePoints {

  /** How many of the `sorted` values, which may repeat, are less than `value`. */
  def countBelow(sorted: Array[Int], value: Int): Int = {
    var (low, high) = (0, sorted.length)
    while (low < high) {
      val middle = (low + high) >>> 1
      if (sorted(middle) < value) low = middle + 1 else high = middle
    }
    low
  }
}
