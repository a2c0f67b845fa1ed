package sparkdeep.models

/**
 * The photo's `length` is `resized`, and the input is `size` pixels of that from `offset` on. A
 * negative offset is a margin.
 */
private[sparkdeep] final case class Axis(length: Int, resized: Int, offset: Int, size: Int)

/** The part of a description that says how an upright RGB image is resized and cropped. */
private[sparkdeep] final class Preprocessing(fields: Description) {
  private val cropHeight = fields.numbers("input_size")(1).toInt
  private val cropWidth = fields.numbers("input_size")(2).toInt
  private val cropPct = fields.number("crop_pct")
  private val mode = fields.text("crop_mode")
  private val roundsDown = fields.text("crop_rounding") == "down"
  private val ordersByShape = fields.text("first_pass") == "by_shape"

  val isCubic: Boolean = fields.text("interpolation") == "bicubic"
  val isLetterbox: Boolean = mode == "letterbox"

  /** The input's height and width, or -1 where each photo has its own. */
  val sides: Seq[Int] = if (mode == "fit") Seq(-1, -1) else Seq(cropHeight, cropWidth)

  /** The horizontal and the vertical axis of a photo. */
  def axes(width: Int, height: Int): (Axis, Axis) = {
    val (targetWidth, targetHeight) = ((cropWidth / cropPct).toInt, (cropHeight / cropPct).toInt)
    def axis(length: Int, target: Int, crop: Int): Axis = if (isLetterbox) {
      val scale = (cropWidth.toDouble / width).min(cropHeight.toDouble / height)
      val resized = math.rint(length * scale).toInt.max(1)
      Axis(length, resized, -((crop - resized) / 2), crop)
    } else {
      def shrinking = (width.toDouble / targetWidth).min(height.toDouble / targetHeight)
      val resized =
        if (mode == "squash") target
        else if (targetWidth == targetHeight) (target.toLong * length / width.min(height)).toInt
        else math.rint(length / shrinking).toInt
      val spare = resized - crop
      Axis(length, resized, if (roundsDown) spare / 2 else math.rint(spare / 2.0).toInt, crop)
    }
    if (mode == "fit") fitted(width, height)
    else (axis(width, targetWidth, cropWidth), axis(height, targetHeight, cropHeight))
  }

  /** By shape is Pillow 13's rule. */
  def startsVertically(x: Axis, y: Axis): Boolean =
    ordersByShape && y.length - y.resized > (2 * (x.length - x.resized)).max(0)

  /** The rule of transformers' detectors, with its rounding. */
  private def fitted(width: Int, height: Int): (Axis, Axis) = {
    val (shortest, longest) = (cropHeight.toDouble, cropWidth.toDouble)
    val (short, long) = (width.min(height).toDouble, width.max(height).toDouble)
    val exact = if (long / short * shortest > longest) longest * short / long else shortest
    val resizedLong = if (math.rint(exact) == short) long else exact * long / short
    def axis(length: Int, isShort: Boolean): Axis = {
      val resized = (if (isShort) math.rint(exact) else resizedLong).toInt.max(1)
      Axis(length, resized, 0, resized)
    }
    (axis(width, width < height), axis(height, width >= height))
  }
}
