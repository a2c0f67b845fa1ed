package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.{DataType, StructType}

import sparkdeep.decoders.SparkValues
import sparkdeep.encoders.ImageArgument
import sparkdeep.runtime.{BatchStats, UnreadFile}
import sparkdeep.runtime.image.{Decoder, Encoded, Image, SmallJpeg}

/**
 * A small JPEG of an image, for a gallery whose pictures fit `width` and `height`, and the upright
 * photo's own size.
 *
 * A file that the JVM cannot read is given whole if it has at most `maxWholeBytes`, because the
 * driver's Python knows more formats. Any other failure gives a notice with its reason.
 */
private[sparkdeep] final case class Thumbnail(width: Int, height: Int, maxWholeBytes: Int)
    extends RowFunction
    with ImageArgument
    with Worker[Image] {
  def name: String = "thumbnail"
  def dataType: DataType = StructType.fromDDL("file binary, width int, height int")
  def open(task: Option[TaskContext]): Worker[Image] = this

  def run(images: IndexedSeq[Image], stats: BatchStats): Seq[Any] = images.map { image =>
    val found = stats.decoding(Decoder.read(image) { picture =>
      val jpeg = SmallJpeg(picture, width, height)
      SparkValues.struct(jpeg, picture.uprightWidth, picture.uprightHeight)
    })
    val goesWhole = image.isInstanceOf[Encoded] && image.data.length <= maxWholeBytes
    found.fold(
      reason =>
        SparkValues.struct(if (goesWhole) image.data else UnreadFile.notice(reason), null, null),
      identity
    )
  }
}
