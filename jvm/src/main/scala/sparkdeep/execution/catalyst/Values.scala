package sparkdeep.execution.catalyst

import org.apache.spark.sql.catalyst.{CatalystTypeConverters, InternalRow}
import org.apache.spark.sql.catalyst.expressions.{GenericInternalRow, UnsafeArrayData}
import org.apache.spark.sql.catalyst.util.GenericArrayData
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

import sparkdeep.runtime.image.{Decoded, Encoded, Image}

/** To and from the values that Spark's internal rows hold. */
private[sparkdeep] object Values {
  private val ImageFields =
    Seq(
      "height" -> IntegerType,
      "width" -> IntegerType,
      "nChannels" -> IntegerType,
      "data" -> BinaryType
    )

  def struct(fields: Any*): Any = new GenericInternalRow(fields.toArray)
  def array(items: Seq[Any]): Any = new GenericArrayData(items.toArray[Any])
  def floats(values: Array[Float]): Any = UnsafeArrayData.fromPrimitiveArray(values)
  def string(text: String): Any = UTF8String.fromString(text)

  def toExternal(dataType: DataType): Any => Any =
    CatalystTypeConverters.createToScalaConverter(dataType)

  def isImageStruct(struct: StructType): Boolean = ImageFields.forall { case (name, dataType) =>
    struct.exists(field => field.name == name && field.dataType == dataType)
  }

  /** How to read a value of `dataType` that is not null, if that is a type of image. */
  def imageReader(dataType: DataType): Option[Any => Image] = dataType match {
    case BinaryType | NullType => Some(value => Encoded(value.asInstanceOf[Array[Byte]]))
    case struct: StructType if isImageStruct(struct) =>
      val at = ImageFields.map { case (name, _) => struct.fieldIndex(name) }
      Some { value =>
        val row = value.asInstanceOf[InternalRow]
        def int(field: Int): Int = if (row.isNullAt(at(field))) -1 else row.getInt(at(field))
        val data = if (row.isNullAt(at(3))) Array.emptyByteArray else row.getBinary(at(3))
        Decoded(int(0), int(1), int(2), data)
      }
    case _ => None
  }
}
