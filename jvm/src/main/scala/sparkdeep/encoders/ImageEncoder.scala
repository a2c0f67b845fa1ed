package sparkdeep.encoders

import java.nio.charset.StandardCharsets.UTF_8

import sparkdeep.models.{Constants, Description, GraphEdit, Onnx, Preprocessing}
import sparkdeep.runtime.{Element, Feed, LoadedModel, OnnxModel, Signature, TensorSpec}
import sparkdeep.runtime.image.{Cropped, Decoded, Decoder, Image, Resampler}

/** An image, as the tensor of its resized and normalized pixels. */
private[sparkdeep] case object ImageEncoder extends Encoder with ImageArgument {

  def needsOfGraph(description: Description, signature: Signature): Option[String] = {
    val shape = new Pixels(description).shape
    signature.inputs match {
      case Seq(TensorSpec(_, element, has, _))
          if (element.isFloating || element.name == "uint8") && (has.isEmpty || has.size == 4) &&
            has.drop(1).zip(shape).forall { case (a, b) => a < 0 || a == b } =>
        None
      case _ => Some(s"one float or uint8 tensor of shape [N, ${shape.mkString(", ")}]")
    }
  }

  def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int =
    Constants(if (onGpu) "image.gpu_batch" else "image.cpu_batch")

  def identifyingBytes(image: Image): Option[Seq[Array[Byte]]] = {
    val layout = image match {
      case Decoded(height, width, channels, _) => s"$height $width $channels\n"
      case Cropped(crop)                       => s"crop ${crop.isRight}\n"
      case _                                   => "file\n"
    }
    Some(Seq(layout.getBytes(UTF_8), image.data))
  }

  override def preparation: Option[(Image, LoadedModel) => Image] =
    Some((image, model) => Cropped(crop(image, model)))

  def encode(images: IndexedSeq[Image], model: LoadedModel): EncodedBatch = {
    val crops = images.map(crop(_, model)).zipWithIndex
    val (good, rows) = crops.collect { case (Right(crop), row) => (crop, row) }.unzip
    val pixels = pixelsOf(model)
    val graph = if (model.gpu.isEmpty) model.graph() else graphOfCrops(model)
    val input = graph.signature.inputs.head
    val feed =
      if (model.gpu.isEmpty) new Feed(input, pixels.shape, (i, out) => pixels.write(good(i), out))
      else new Feed(input, input.rowShape, (i, out) => out(good(i)))
    val unreadable = crops.collect { case (Left(reason), row) => row -> reason }
    EncodedBatch(Seq(Group(rows, Seq(feed), graph)), unreadable.toMap)
  }

  private def pixelsOf(model: LoadedModel): Pixels =
    model.part("pixels")(new Pixels(model.description))

  private def crop(image: Image, model: LoadedModel): Either[String, Array[Byte]] = image match {
    case Cropped(crop) => crop
    case _             => Decoder.read(image)(Resampler(_, pixelsOf(model).rule))
  }

  /** A GPU does the work of `Pixels` itself, so that it is sent a quarter of the bytes. */
  private def graphOfCrops(model: LoadedModel): OnnxModel = model.part("graph of crops") {
    val edit = pixelsOf(model).inGraph(Signature.of(model.stored).inputs.head)
    new OnnxModel(model.name, model.stored.folder.resolve(Description.Graph), model.gpu, Some(edit))
  }
}

/** Turns crops into a model's input. */
private final class Pixels(description: Description) {
  private val fields = description.section("preprocessing")
  private val channelsLast = fields.text("layout") == "NHWC"
  private val blueFirst = fields.text("channel_order") == "BGR"

  val rule: Preprocessing = new Preprocessing(fields)
  val shape: Seq[Int] =
    if (channelsLast) Seq(rule.height, rule.width, 3) else Seq(3, rule.height, rule.width)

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
    val cropShape = Seq(input.shape.headOption.getOrElse(-1), rule.height, rule.width, 3)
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

  def write(crop: Array[Byte], out: Array[_] => Unit): Unit = {
    val line = new Array[Float](if (channelsLast) 3 * rule.width else rule.width)
    def fill(y: Int, channel: Int, start: Int, step: Int): Unit = {
      val level = levels(channel)
      var from = 3 * rule.width * y + (if (blueFirst) 2 - channel else channel)
      var to = start
      while (to < line.length) { line(to) = level(crop(from) & 255); from += 3; to += step }
    }
    val rows = 0 until rule.height
    if (channelsLast) for (y <- rows) { (0 until 3).foreach(c => fill(y, c, c, 3)); out(line) }
    else for (channel <- 0 until 3; y <- rows) { fill(y, channel, 0, 1); out(line) }
  }
}
