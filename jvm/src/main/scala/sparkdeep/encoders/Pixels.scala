package sparkdeep.encoders

import sparkdeep.models.{Description, GraphEdit, Onnx, Preprocessing}
import sparkdeep.runtime.{Element, TensorSpec}
import sparkdeep.runtime.image.Crop

/** Turns crops into a model's input. */
private final class Pixels(description: Description) {
  private val fields = description.section("preprocessing")
  private val channelsLast = fields.text("layout") == "NHWC"
  private val blueFirst = fields.text("channel_order") == "BGR"

  val rule: Preprocessing = new Preprocessing(fields)

  /** Of a row of the input, for a crop's height and width. */
  def shape(sides: Seq[Int]): Seq[Int] = if (channelsLast) sides :+ 3 else 3 +: sides

  /** For each of the model's channels, the input value of each 8-bit sample, as timm computes it. */
  private val levels: Array[Array[Float]] = {
    val (mean, std) = (fields.numbers("mean"), fields.numbers("std"))
    Array.tabulate(3, 256)((c, sample) => (sample / 255f - mean(c).toFloat) / std(c).toFloat)
  }

  /** The steps of `write`, as nodes from a batch of crops to the graph's own `input`. */
  def inGraph(input: TensorSpec): GraphEdit = {
    def name(step: String): String = s"sparkdeep.$step"
    val values =
      if (input.element.isFloating) levels.flatten
      else levels.flatten.map(Element.toUint8(_).toFloat)
    val cropShape = input.shape.headOption.getOrElse(-1) +: rule.sides :+ 3
    val axes = if (channelsLast) Seq(0L, 1L, 2L, 3L) else Seq(0L, 3L, 1L, 2L)
    val nodes = Seq(
      Onnx.constant(name("order"), if (blueFirst) Array(2, 1, 0) else Array(0, 1, 2)),
      Onnx.constant(name("starts"), Array(0, 256, 512)),
      Onnx.constant(name("levels"), values),
      Onnx.node("Gather", Seq(name("crops"), name("order")), name("ordered"), "axis" -> 3L),
      Onnx.node("Cast", Seq(name("ordered")), name("samples"), "to" -> Onnx.code("int32")),
      Onnx.node("Add", Seq(name("samples"), name("starts")), name("places")),
      Onnx.node("Gather", Seq(name("levels"), name("places")), name("values")),
      Onnx.node("Transpose", Seq(name("values")), name("arranged"), "perm" -> axes),
      Onnx.node("Cast", Seq(name("arranged")), input.name, "to" -> Onnx.code(input.element.name))
    )
    GraphEdit(
      entry => entry.field == Onnx.Input && entry.name == input.name,
      nodes :+ Onnx.value(Onnx.Input, name("crops"), "uint8", cropShape)
    )
  }

  def write(crop: Crop, out: Array[_] => Unit): Unit = {
    val (rgb, width) = (crop.rgb, crop.x.size)
    val line = new Array[Float](if (channelsLast) 3 * width else width)
    def fill(y: Int, channel: Int, start: Int, step: Int): Unit = {
      val level = levels(channel)
      var from = 3 * width * y + (if (blueFirst) 2 - channel else channel)
      var to = start
      while (to < line.length) { line(to) = level(rgb(from) & 255); from += 3; to += step }
    }
    val rows = 0 until crop.y.size
    if (channelsLast) for (y <- rows) { (0 until 3).foreach(c => fill(y, c, c, 3)); out(line) }
    else for (channel <- 0 until 3; y <- rows) { fill(y, channel, 0, 1); out(line) }
  }
}
