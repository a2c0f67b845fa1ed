package sparkdeep.runtime.image

import sparkdeep.models.Constants

/** Why a row's image cannot be read. It is the row's answer, not a fault of the job. */
private[sparkdeep] final class UnreadableImage(reason: String)
    extends Exception(reason, null, false, false)

/** A rectangle of an upright image: its columns and its rows. */
private[sparkdeep] final case class Region(xs: Range, ys: Range)

/** Receives a picture's rows from the top, as 8-bit RGB. The array is reused for the next row. */
private[sparkdeep] trait RowSink {
  def row(y: Int, rgb: Array[Byte]): Unit
}

/**
 * An image whose header has been read. Its pixels are streamed and never held whole, so that a
 * photo larger than the heap can be resized. `width` and `height` are as stored, before the EXIF
 * `orientation` is applied.
 */
private[sparkdeep] abstract class Picture(val width: Int, val height: Int, val orientation: Int) {
  Picture.checkSize(width.toLong, height.toLong)

  def decode(sink: RowSink): Unit

  /** Whether the stored rows are the upright image's columns. */
  final def transposed: Boolean = orientation >= 5

  /** Whether the upright image's x, or y, runs against the stored axis that holds it. */
  final def mirrorsX: Boolean = Picture.MirrorsX(orientation)
  final def mirrorsY: Boolean = Picture.MirrorsY(orientation)

  final def uprightWidth: Int = if (transposed) height else width
  final def uprightHeight: Int = if (transposed) width else height

  /** The whole upright image, as Spark stores it. */
  final def toBgr: Array[Byte] = toBgr(Seq(whole)).head

  final def whole: Region = Region(0 until uprightWidth, 0 until uprightHeight)

  /** Each region, as Spark stores an image, from one decoding. */
  final def toBgr(regions: Seq[Region]): Seq[Array[Byte]] = {
    val outs = regions.map(region => new Array[Byte](3 * region.xs.size * region.ys.size))
    val sinks = regions.zip(outs).map { case (region, out) => writer(region, out) }
    decode((y, rgb) => sinks.foreach(_.row(y, rgb)))
    outs
  }

  private def writer(region: Region, out: Array[Byte]): RowSink = {
    def stored(span: Range, length: Int, isMirrored: Boolean): Range =
      if (isMirrored) length - span.end until length - span.start else span
    val (xs, ys) =
      (stored(region.xs, uprightWidth, mirrorsX), stored(region.ys, uprightHeight, mirrorsY))
    val (w, h) = (xs.size, ys.size)
    val (stepX, stepY) = (if (mirrorsX) -3 else 3, if (mirrorsY) -3 * w else 3 * w)
    val origin = (if (mirrorsX) 3 * (w - 1) else 0) + (if (mirrorsY) 3 * w * (h - 1) else 0)
    val (along, down) = if (transposed) (stepY, stepX) else (stepX, stepY)
    val (columns, rows) = if (transposed) (ys, xs) else (xs, ys)
    (y, rgb) =>
      if (y >= rows.start && y < rows.end) {
        var at = origin + (y - rows.start) * down
        var i = 3 * columns.start
        while (i < 3 * columns.end) {
          out(at) = rgb(i + 2)
          out(at + 1) = rgb(i + 1)
          out(at + 2) = rgb(i)
          at += along
          i += 3
        }
      }
  }
}

private[sparkdeep] object Picture {
  private val MaxPixels = Constants("image.max_pixels")
  private val MaxSide = Constants("image.max_side")
  private val MirrorsX = Set(2, 3, 6, 7)
  private val MirrorsY = Set(3, 4, 7, 8)

  def checkSize(width: Long, height: Long): Unit =
    if (width <= 0 || height <= 0) throw new UnreadableImage("the image has no pixels")
    else if (width * height > MaxPixels || width.max(height) > MaxSide)
      throw new UnreadableImage(
        s"the image is $width x $height, over the limit of 256 megapixels or $MaxSide pixels a side"
      )

  /** An 8-bit sample with 8-bit opacity, as it looks on white. */
  def onWhite(value: Int, alpha: Int): Byte =
    if (alpha == 255) value.toByte else ((value * alpha + 255 * (255 - alpha) + 127) / 255).toByte

  /** The light that is left of one channel under `ink` and `black`. */
  def underInk(ink: Int, black: Int): Byte = (((255 - ink) * (255 - black) + 127) / 255).toByte
}
