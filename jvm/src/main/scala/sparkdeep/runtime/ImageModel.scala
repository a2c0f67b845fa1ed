package sparkdeep.runtime

import java.nio.ByteBuffer
import java.util.concurrent.atomic.LongAdder

import ai.djl.ndarray.types.DataType
import ai.onnxruntime.platform.Fp16Conversions

import sparkdeep.ModelException
import sparkdeep.models.{Description, StoredModel}
import sparkdeep.runtime.image.{Decoder, Image, Resampler}

/** A graph's outputs for one image, flattened. One that the model does not have is null. */
private[sparkdeep] final class RawOutputs(val scores: Array[Float], val features: Array[Float])

/** What happened while a batch ran. Only the thread that runs the batch writes to it. */
private[sparkdeep] final class Tally {
  var failures: List[String] = Nil
  var decodeNanos: Long = 0
  var modelNanos: Long = 0

  def decoding[A](decode: => Either[String, A]): Either[String, A] = {
    val start = System.nanoTime
    val result = decode
    decodeNanos += System.nanoTime - start
    result.left.foreach(failures ::= _)
    result
  }
}

/** A loaded image model: images in, the graph's scores and features out. */
private[sparkdeep] final class ImageModel(stored: StoredModel, gpu: Option[Int])
    extends AutoCloseable {
  import ImageModel._

  val description: Description = stored.description
  private val rule = description.preprocessing
  private val pixels = rule.height * rule.width
  private val channelsLast = rule.layout == "NHWC"
  private val imageShape: Seq[Long] =
    (if (channelsLast) Seq(rule.height, rule.width, 3) else Seq(3, rule.height, rule.width))
      .map(_.toLong)
  private val wanted = description.scores.toList ++ description.features
  private val onnx = new OnnxModel(stored.name, stored.folder.resolve(Description.Graph), gpu)
  for (problem <- mismatch) {
    onnx.close()
    throw new ModelException(s"${stored.name} does not match its ${Description.File}: $problem.")
  }
  private val element = Elements(onnx.inputs.head.element)
  private val fixedBatch = onnx.inputs.head.shape.headOption.filter(_ > 0).map(_.toInt)

  /** For each of the model's channels, the input value of each 8-bit sample, as timm computes it. */
  private val levels: Array[Array[Float]] = Array.tabulate(3, 256) { (channel, sample) =>
    (sample / 255f - rule.mean(channel).toFloat) / rule.std(channel).toFloat
  }

  /** For each image, its outputs or why it cannot be read. */
  def run(images: Seq[Image], tally: Tally): Seq[Either[String, RawOutputs]] = {
    val crops = images.map(image => tally.decoding(Decoder.read(image)(Resampler(_, rule))))
    val good = crops.collect { case Right(crop) => crop }
    val start = System.nanoTime
    val outputs =
      good.grouped(fixedBatch.getOrElse(images.size.max(1))).flatMap(infer).toList.iterator
    tally.modelNanos += System.nanoTime - start
    rowsRun.add(good.size.toLong)
    crops.map(_.map(_ => outputs.next()))
  }

  def close(): Unit = onnx.close()

  private def infer(crops: Seq[Array[Byte]]): Seq[RawOutputs] = {
    val batch = crops.padTo(fixedBatch.getOrElse(crops.size), crops.head)
    val buffer =
      OnnxModel.inputBuffer(Math.multiplyExact(batch.size, 3 * pixels * element.getNumOfBytes))
    batch.foreach(write(_, buffer))
    val results = onnx.run(buffer.rewind(), element, batch.size.toLong +: imageShape, wanted)
    val scores = description.scores.map(_ => results.head)
    val features = description.features.map(_ => results.last)
    for (rows <- scores if description.labels.nonEmpty && rows(0).length != description.labels.size)
      throw new ModelException(
        s"${stored.name} gives ${rows(0).length} scores, but has ${description.labels.size} labels."
      )
    crops.indices.map(i => new RawOutputs(scores.map(_(i)).orNull, features.map(_(i)).orNull))
  }

  private def write(crop: Array[Byte], buffer: ByteBuffer): Unit = {
    val line = new Array[Float](if (channelsLast) 3 * rule.width else rule.width)
    def fill(y: Int, channel: Int, start: Int, step: Int): Unit = {
      val level = levels(channel)
      var from = 3 * rule.width * y + (if (rule.channelOrder == "BGR") 2 - channel else channel)
      var to = start
      while (to < line.length) { line(to) = level(crop(from) & 255); from += 3; to += step }
    }
    def flush(): Unit = element match {
      case DataType.FLOAT32 =>
        buffer.asFloatBuffer.put(line)
        buffer.position(buffer.position() + 4 * line.length)
      case DataType.FLOAT16 => line.foreach(v => buffer.putShort(Fp16Conversions.floatToFp16(v)))
      case DataType.FLOAT64 => line.foreach(v => buffer.putDouble(v.toDouble))
      case _ => line.foreach(v => buffer.put(math.rint(v.toDouble).max(0).min(255).toInt.toByte))
    }
    val rows = 0 until rule.height
    if (channelsLast) for (y <- rows) { (0 until 3).foreach(c => fill(y, c, c, 3)); flush() }
    else for (channel <- 0 until 3; y <- rows) { fill(y, channel, 0, 1); flush() }
  }

  private def mismatch: Option[String] = {
    val fits = onnx.inputs match {
      case Seq(TensorSpec(_, kind, shape)) if Elements.contains(kind) =>
        shape.isEmpty || shape.size == 4 &&
        shape.tail.zip(imageShape).forall { case (has, needs) => has <= 0 || has == needs }
      case _ => false
    }
    val usable =
      onnx.outputs.filter(o => o.element != "uint8" && Elements.contains(o.element)).map(_.name)
    if (!fits)
      Some(
        s"it must take one float or uint8 tensor of shape [N, ${imageShape.mkString(", ")}], but takes " +
          onnx.inputs.map(i => s"${i.element} [${i.shape.mkString(", ")}]").mkString(" and ")
      )
    else
      wanted.find(!usable.contains(_)).map { name =>
        s"it has no float output '$name', only: ${usable.mkString(", ")}"
      }
  }
}

private[sparkdeep] object ImageModel {

  /** How many images this JVM has put through a model. */
  val rowsRun: LongAdder = new LongAdder

  private val Elements = Map(
    "float" -> DataType.FLOAT32,
    "float16" -> DataType.FLOAT16,
    "double" -> DataType.FLOAT64,
    "uint8" -> DataType.UINT8
  )
}
