package sparkdeep.encoders

import java.nio.charset.StandardCharsets.UTF_8

import sparkdeep.models.{Constants, Description}
import sparkdeep.runtime.{Feed, LoadedModel, OnnxModel, Signature, TensorSpec}
import sparkdeep.runtime.image.{Crop, Cropped, Decoded, Decoder, Image, Resampler}

/** An image, as the tensor of its resized and normalized pixels. Its note on a row is the crop's axes. */
private[sparkdeep] case object ImageEncoder extends Encoder with ImageArgument {

  def needsOfGraph(description: Description, signature: Signature): Option[String] = {
    val pixels = new Pixels(description)
    val shape = pixels.shape(pixels.rule.sides)
    signature.inputs match {
      case Seq(TensorSpec(_, element, has, _))
          if (element.isFloating || element.name == "uint8") && (has.isEmpty || has.size == 4) &&
            has.drop(1).zip(shape).forall { case (a, b) => a < 0 || a == b } =>
        None
      case _ => Some(s"one float or uint8 tensor of shape [N, ${TensorSpec.show(shape).drop(1)}")
    }
  }

  def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int =
    Constants(if (onGpu) "image.gpu_batch" else "image.cpu_batch")

  def identifyingBytes(image: Image): Option[Seq[Array[Byte]]] = {
    val layout = image match {
      case Decoded(height, width, channels, _) => s"$height $width $channels\n"
      case Cropped(crop)                       => s"crop ${crop.map(each => (each.x, each.y))}\n"
      case _                                   => "file\n"
    }
    Some(Seq(layout.getBytes(UTF_8), image.data))
  }

  override def preparation: Option[(Image, LoadedModel) => Image] =
    Some((image, model) => Cropped(crop(image, model)))

  def encode(images: IndexedSeq[Image], model: LoadedModel): EncodedBatch = {
    val crops = images.map(crop(_, model)).zipWithIndex
    val good = crops.collect { case (Right(crop), row) => (crop, row) }
    val samples = Constants(if (model.gpu.isEmpty) "image.cpu_run_samples" else "run.max_bytes")
    // Each run is a group of its own, so that idle threads can take some over.
    val groups = for {
      (sides, alike) <- good.groupBy { case (crop, _) => Seq(crop.y.size, crop.x.size) }.toVector
      rowsPerRun = (samples / (3 * sides.product)).max(1)
      (own, rows) <- alike.grouped(rowsPerRun).map(_.unzip)
    } yield group(sides, own, rows, model).copy(rowsPerRun = rowsPerRun)
    val unreadable = crops.collect { case (Left(reason), row) => row -> reason }
    EncodedBatch(groups, unreadable.toMap)
  }

  private def group(
      sides: Seq[Int],
      crops: IndexedSeq[Crop],
      rows: IndexedSeq[Int],
      model: LoadedModel
  ): Group = {
    val (pixels, onCpu) = (pixelsOf(model), model.gpu.isEmpty)
    val graph = if (onCpu) model.graph() else graphOfCrops(model)
    val input = graph.signature.inputs.head
    val feed =
      if (onCpu) new Feed(input, pixels.shape(sides), (i, out) => pixels.write(crops(i), out))
      else new Feed(input, sides :+ 3, (i, out) => out(crops(i).rgb))
    Group(rows, Seq(feed), graph, notes = i => (crops(i).x, crops(i).y))
  }

  private def pixelsOf(model: LoadedModel): Pixels =
    model.part("pixels")(new Pixels(model.description))

  private def crop(image: Image, model: LoadedModel): Either[String, Crop] = image match {
    case Cropped(crop) => crop
    case _             => Decoder.read(image)(Resampler(_, pixelsOf(model).rule))
  }

  /** A GPU does the work of `Pixels` itself, so that it is sent a quarter of the bytes. */
  private def graphOfCrops(model: LoadedModel): OnnxModel = model.part("graph of crops") {
    val edit = pixelsOf(model).inGraph(Signature.of(model.stored).inputs.head)
    new OnnxModel(model.name, model.stored.folder.resolve(Description.Graph), model.gpu, Some(edit))
  }
}
