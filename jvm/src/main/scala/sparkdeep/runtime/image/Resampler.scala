package sparkdeep.runtime.image

import sparkdeep.models.{Axis, Constants, Preprocessing}

/**
 * Turns a picture upright, resizes and crops it, computing only the crop and keeping only a strip
 * of the source. The result has Pillow's bytes: a pass along one axis, 8 bits, then the other.
 *
 * Both passes add up whole lines of `Int` samples, in loops that the JIT vectorises. For that, the
 * horizontal pass works on the columns of a strip.
 */
private[sparkdeep] object Resampler {
  private val StripRows = 128

  def apply(picture: Picture, rule: Preprocessing): Crop = {
    val (x, y) = rule.axes(picture.uprightWidth, picture.uprightHeight)
    def side(axis: Axis, isMirrored: Boolean): Side = {
      val shown = if (rule.isLetterbox) axis.copy(offset = 0, size = axis.resized) else axis
      val taps = Taps(shown, rule.isCubic)
      Side(if (isMirrored) taps.mirrored(axis.length) else taps, isMirrored)
    }
    val (across, down) = (side(x, picture.mirrorsX), side(y, picture.mirrorsY))
    val rgb =
      if (!rule.startsVertically(x, y)) resample(picture, across, down, picture.transposed)
      else transposed(resample(picture, down, across, !picture.transposed), down.taps.size)
    Crop(if (rule.isLetterbox) withMargins(rgb, x, y) else rgb, x, y)
  }

  /** An axis of the picture. If it is stored backwards, so are its taps. */
  private final case class Side(taps: Taps, isMirrored: Boolean)

  private def transposed(rgb: Array[Byte], width: Int): Array[Byte] = {
    val (out, height) = (new Array[Byte](rgb.length), rgb.length / 3 / width)
    for (y <- 0 until height; x <- 0 until width)
      System.arraycopy(rgb, 3 * (y * width + x), out, 3 * (x * height + y), 3)
    out
  }

  private def withMargins(rgb: Array[Byte], x: Axis, y: Axis): Array[Byte] = {
    val page = new Array[Byte](3 * x.size * y.size)
    java.util.Arrays.fill(page, Constants("image.margin_grey").toByte)
    for (row <- 0 until y.resized) {
      val start = 3 * ((row - y.offset) * x.size - x.offset)
      System.arraycopy(rgb, 3 * x.resized * row, page, start, 3 * x.resized)
    }
    page
  }

  /** Rows of RGB that run along `first`, the axis of the first pass. */
  private def resample(
      picture: Picture,
      first: Side,
      second: Side,
      comesInColumns: Boolean
  ): Array[Byte] = {
    val (xs, ys) = (first.taps, second.taps)
    val (width, height) = (xs.end - xs.start, ys.end - ys.start)
    // A picture that is stored in columns arrives as one strip.
    val strips = if (comesInColumns) 1 else (height + StripRows - 1) / StripRows
    val rows = (height + strips - 1) / strips

    val crop = new Array[Byte](3 * xs.size * ys.size)
    val down = new Pass(ys, 3 * xs.size)({ (i, row) =>
      narrow(row, crop, row.length * (if (second.isMirrored) ys.size - 1 - i else i))
    })
    val narrowed = new Array[Byte](3 * rows * xs.size) // the strip's new columns, one after another
    val across = new Pass(xs, 3 * rows)({ (i, column) =>
      narrow(column, narrowed, column.length * (if (first.isMirrored) xs.size - 1 - i else i))
    })
    def finishStrip(top: Int, count: Int): Unit =
      for (row <- 0 until count) down.take(top + row, narrowed, 3 * row, 3 * rows)

    if (comesInColumns) {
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
