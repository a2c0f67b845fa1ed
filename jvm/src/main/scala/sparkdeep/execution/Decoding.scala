package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types._

import sparkdeep.execution.catalyst.Values
import sparkdeep.runtime.Tally
import sparkdeep.runtime.image.{Decoder, Image}

/** Spark's image struct, upright, in three channels; null for an image that cannot be read. */
private[sparkdeep] case object DecodeImage extends ImageFunction with Worker {
  private val Bgr8 = 16 // OpenCV's CV_8UC3

  def name: String = "decode_image"

  def dataType: DataType = new StructType()
    .add("origin", StringType)
    .add("height", IntegerType)
    .add("width", IntegerType)
    .add("nChannels", IntegerType)
    .add("mode", IntegerType)
    .add("data", BinaryType)

  override def resultBytes(image: Image): Long =
    Decoder.read(image)(picture => 3L * picture.width * picture.height).getOrElse(0L)

  def open(task: Option[TaskContext]): Worker = this

  def run(images: Seq[Image], tally: Tally): Seq[Any] = {
    val structs = images.map { image =>
      tally.decoding(Decoder.read(image) { picture =>
        val origin = Values.string("")
        Values.struct(origin, picture.uprightHeight, picture.uprightWidth, 3, Bgr8, picture.toBgr)
      })
    }
    FailureLog(name, tally)
    structs.map(_.getOrElse(null))
  }
}

/** Why an image cannot be read; null for one that can. */
private[sparkdeep] case object ImageError extends ImageFunction with Worker {
  def name: String = "image_error"
  def dataType: DataType = StringType
  def open(task: Option[TaskContext]): Worker = this

  def run(images: Seq[Image], tally: Tally): Seq[Any] = images.map { image =>
    tally.decoding(Decoder.read(image)(_.decode((_, _) => ()))).fold(Values.string, _ => null)
  }
}
