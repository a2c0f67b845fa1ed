package sparkdeep.encoders

import org.apache.spark.sql.Row
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types._

import sparkdeep.runtime.image.{Decoded, Encoded, Image}

/** One image: a file's bytes, Spark's image struct, or `struct<bytes, path>`. */
private[sparkdeep] trait ImageArgument extends SoleArgument {
  import ImageArgument._

  type Input = Image

  protected final def expected: String =
    "An image is a binary column or Spark's image struct (read_file turns paths into bytes)"

  final def readerOf(dataType: DataType): Option[Any => Image] = dataType match {
    case BinaryType | NullType => Some(value => Encoded(value.asInstanceOf[Array[Byte]]))
    case struct: StructType if isImageStruct(struct) =>
      Some { value =>
        val row = value.asInstanceOf[InternalRow]
        decoded(struct)(i => if (row.isNullAt(i)) null else row.get(i, struct(i).dataType))
      }
    // In a plan, `ModelCall` has put a read around such a struct. This one comes from a list.
    case struct: StructType if isBytesOrPath(struct) =>
      Some(row => inline(row.asInstanceOf[InternalRow].get(struct.fieldIndex("bytes"), BinaryType)))
    case _ => None
  }

  final def fromExternal(value: Any): Image = value match {
    case null                                                        => null
    case data: Array[Byte]                                           => Encoded(data)
    case image: Image                                                => image
    case row: Row if row.schema != null && isImageStruct(row.schema) => decoded(row.schema)(row.get)
    case row: Row if row.schema != null && isBytesOrPath(row.schema) =>
      inline(row.getAs[Any]("bytes"))
    case other =>
      throw new IllegalArgumentException(
        s"An image is an Array[Byte] or a Row of Spark's image struct, not a ${other.getClass.getName}."
      )
  }

  def bytes(image: Image): Long = image.data.length.toLong
}

private[sparkdeep] object ImageArgument {
  private val Sizes = Seq("height", "width", "nChannels")

  /** Whether this is how Hugging Face's datasets store a file. */
  def isBytesOrPath(struct: StructType): Boolean =
    struct.map(field => field.name -> field.dataType).toSet ==
      Set("bytes" -> BinaryType, "path" -> StringType)

  private def inline(bytes: Any): Image = {
    require(
      bytes != null,
      "In a list or an RDD, an image needs its bytes. Use read_file on its path."
    )
    Encoded(bytes.asInstanceOf[Array[Byte]])
  }

  private def isImageStruct(struct: StructType): Boolean =
    (Sizes.map(_ -> IntegerType) :+ ("data" -> BinaryType)).forall { case (name, dataType) =>
      struct.exists(field => field.name == name && field.dataType == dataType)
    }

  private def decoded(struct: StructType)(fieldAt: Int => Any): Decoded = {
    def field[A](name: String, ifNull: A): A =
      Option(fieldAt(struct.fieldIndex(name))).fold(ifNull)(_.asInstanceOf[A])
    val sizes = Sizes.map(field(_, -1))
    Decoded(sizes(0), sizes(1), sizes(2), field("data", Array.emptyByteArray))
  }
}
