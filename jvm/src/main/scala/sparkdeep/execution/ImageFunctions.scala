package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types._

import sparkdeep.decoders.SparkValues
import sparkdeep.encoders.ImageArgument
import sparkdeep.runtime.BatchStats
import sparkdeep.runtime.image.{Decoder, Image}

/** Spark's image struct, upright, in three channels; null for an image that cannot be read. */
private[sparkdeep] case object DecodeImage
    extends RowFunction
    with ImageArgument
    with Worker[Image] {
  def name: String = "decode_image"
  def dataType: DataType = ImageStruct.Type

  override def bytes(image: Image): Long = image.data.length +
    Decoder
      .read(image)(picture => 3L * picture.width * picture.height)
      .getOrElse(0L)

  def open(task: Option[TaskContext]): Worker[Image] = this

  def run(images: IndexedSeq[Image], stats: BatchStats): Seq[Any] = {
    val structs = images.map { image =>
      stats.decoding(Decoder.read(image)(p => ImageStruct.of(p, Seq(p.whole)).head)).joinRight
    }
    UnreadableLog(name, structs.collect { case Left(reason) => reason }, stats)
    structs.map(_.getOrElse(null))
  }
}

/** Why an image cannot be read; null for one that can. */
private[sparkdeep] case object ImageError
    extends RowFunction
    with ImageArgument
    with Worker[Image] {
  def name: String = "image_error"
  def dataType: DataType = StringType
  def open(task: Option[TaskContext]): Worker[Image] = this

  def run(images: IndexedSeq[Image], stats: BatchStats): Seq[Any] = images.map { image =>
    val reason = stats.decoding(Decoder.read(image)(_.decode((_, _) => ()))).left.toOption
    stats.failures ++= reason
    reason.map(SparkValues.string).orNull
  }
}
