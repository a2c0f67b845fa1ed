package sparkdeep.runtime.image

import sparkdeep.models.Preprocessing

/**
 * Turns a picture upright, resizes and crops it, computing only the crop and keeping only a strip
 * of the source. The result has Pillow's bytes: a horizontal pass, 8 bits, then a vertical pass.
 *
 * Both passes add up whole lines of `Int` samples, in loops that the JIT vectorises. For that, the
 * horizontal pass works on the columns of a strip.
 */
private[sparkdeep] object Resampler {
  private val StripRows = 128

  /** The crop's rows, one after another, as RGB. */
  def apply(picture: Picture, rule: Preprocessing): Array[Byte] = {
    val (horizontal, vertical) = Taps(picture.uprightWidth, picture.uprightHeight, rule)
    val xs = if (picture.mirrorsX) horizontal.mirrored(picture.uprightWidth) else horizontal
    val ys = if (picture.mirrorsY) vertical.mirrored(picture.uprightHeight) else vertical
    val (width, height) = (xs.end - xs.start, ys.end - ys.start)
    // A picture that is stored in columns arrives as one strip.
    val strips = if (picture.transposed) 1 else (height + StripRows - 1) / StripRows
    val rows = (height + strips - 1) / strips

    val crop = new Array[Byte](3 * xs.size * ys.size)
    val down = new Pass(ys, 3 * xs.size)({ (i, row) =>
      narrow(row, crop, row.length * (if (picture.mirrorsY) ys.size - 1 - i else i))
    })
    val narrowed = new Array[Byte](3 * rows * xs.size) // the strip's new columns, one after another
    val across = new Pass(xs, 3 * rows)({ (i, column) =>
      narrow(column, narrowed, column.length * (if (picture.mirrorsX) xs.size - 1 - i else i))
    })
    def finishStrip(top: Int, count: Int): Unit =
      for (row <- 0 until count) down.take(top + row, narrowed, 3 * row, 3 * rows)

    if (picture.transposed) {
      picture.decode((x, rgb) =>
        if (x >= xs.start && x < xs.end) across.take(x, rgb, 3 * ys.start, 3)
      )
      finishStrip(ys.start, height)
    } else {
      // An odd number of cache lines, or a column's pixels would compete for the same few.
      val stride = (3 * width / 64 + 1 | 1) * 64
      val strip = new Array[Byte](stride * rows)
      picture.decode { (y, rgb) =>
        if (y >= ys.start && y < ys.end) {
          val row = (y - ys.start) % rows
          System.arraycopy(rgb, 3 * xs.start, strip, row * stride, 3 * width)
          if (row == rows - 1 || y == ys.end - 1) {
            across.restart()
            for (x <- 0 until width) across.take(xs.start + x, strip, 3 * x, stride)
            finishStrip(y - row, row + 1)
          }
        }
      }
    }
    crop
  }

  private def narrow(line: Array[Int], out: Array[Byte], start: Int): Unit = {
    var i = 0
    while (i < line.length) { out(start + i) = line(i).toByte; i += 1 }
  }

  /** Takes lines of `length` samples in order, and emits each output once its last line is in. */
  private final class Pass(taps: Taps, length: Int)(emit: (Int, Array[Int]) => Unit) {
    private val window = Array.ofDim[Int](taps.widest, length)
    private val sums = new Array[Int](length)
    private var next = 0

    def restart(): Unit = next = 0

    /** Takes line `position`, whose pixels lie `step` bytes apart in `source`. */
    def take(position: Int, source: Array[Byte], start: Int, step: Int): Unit = {
      gather(source, start, step, window(position % window.length))
      while (next < taps.size && taps.endOf(next) <= position + 1) {
        combine(taps.first(next), taps.weights(next))
        emit(next, sums)
        next += 1
      }
    }

    private def combine(first: Int, weights: Array[Int]): Unit = {
      def line(k: Int): Array[Int] = window((first + k) % window.length)
      def weight(k: Int): Int = if (k < weights.length) weights(k) else 0
      java.util.Arrays.fill(sums, 1 << (Taps.Bits - 1))
      var k = 0
      while (k < weights.length) {
        add(sums, line(k), weight(k), line(k + 1), weight(k + 1), line(k + 2), weight(k + 2))
        k += 3
      }
      toBytes(sums)
    }
  }

  private def gather(source: Array[Byte], start: Int, step: Int, line: Array[Int]): Unit = {
    var at = start
    var i = 0
    while (i < line.length) {
      line(i) = source(at) & 255
      line(i + 1) = source(at + 1) & 255
      line(i + 2) = source(at + 2) & 255
      at += step
      i += 3
    }
  }

  private def add(
      sums: Array[Int],
      a: Array[Int],
      u: Int,
      b: Array[Int],
      v: Int,
      c: Array[Int],
      w: Int
  ): Unit = {
    var i = 0
    while (i < sums.length) { sums(i) += a(i) * u + b(i) * v + c(i) * w; i += 1 }
  }

  /** Leaves each sum in its lowest byte. JDK 17 vectorises these shifts, but not `min` and `max`. */
  private def toBytes(sums: Array[Int]): Unit = {
    var i = 0
    while (i < sums.length) {
      val value = sums(i) >> Taps.Bits
      val positive = value & ~(value >> 31)
      sums(i) = (positive | (255 - positive) >> 31) & 255
      i += 1
    }
  }
}
