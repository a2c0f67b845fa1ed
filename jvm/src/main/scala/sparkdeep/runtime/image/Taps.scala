package sparkdeep.runtime.image

import sparkdeep.models.Axis

/**
 * One axis of a resize and crop: output `i` is the sum of `weights(i)` times the stored positions
 * from `first(i)`, which never decreases. The arithmetic is Pillow's, to the bit.
 */
private[image] final class Taps(val first: Array[Int], val weights: Array[Array[Int]]) {
  val size: Int = first.length
  val start: Int = first(0)
  val end: Int = endOf(size - 1)
  val widest: Int = weights.iterator.map(_.length).max

  def endOf(i: Int): Int = first(i) + weights(i).length

  /** The same taps for an axis of `length` that is stored backwards. Outputs come backwards too. */
  def mirrored(length: Int): Taps = {
    val backwards = Array.range(size - 1, -1, -1)
    new Taps(backwards.map(length - endOf(_)), backwards.map(weights(_).reverse))
  }
}

private[image] object Taps {
  final val Bits = 22

  def apply(axis: Axis, cubic: Boolean): Taps = {
    val Axis(length, resized, offset, crop) = axis
    val scale = length.toDouble / resized
    val stretch = math.max(scale, 1.0)
    val inverse = 1.0 / stretch
    val support = (if (cubic) 2.0 else 1.0) * stretch
    val first = new Array[Int](crop)
    val weights = new Array[Array[Int]](crop)
    val exact = new Array[Double](2 * support.ceil.toInt + 1)
    for (i <- 0 until crop) {
      val centre = (offset + i + 0.5) * scale
      first(i) = math.max((centre - support + 0.5).toInt, 0)
      val count = math.min((centre + support + 0.5).toInt, length) - first(i)
      var total = 0.0
      var k = 0
      while (k < count) {
        exact(k) = filter(math.abs((k + first(i) - centre + 0.5) * inverse), cubic)
        total += exact(k)
        k += 1
      }
      weights(i) = new Array[Int](count)
      while (k > 0) {
        k -= 1
        val weight = exact(k) / total
        weights(i)(k) = (weight * (1 << Bits) + (if (weight < 0) -0.5 else 0.5)).toInt
      }
    }
    new Taps(first, weights)
  }

  private def filter(x: Double, cubic: Boolean): Double =
    if (!cubic) math.max(1.0 - x, 0.0)
    else if (x < 1) (1.5 * x - 2.5) * x * x + 1
    else if (x < 2) (((x - 5) * x + 8) * x - 4) * -0.5
    else 0.0
}
