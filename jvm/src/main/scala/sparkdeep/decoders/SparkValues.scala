package sparkdeep.decoders

import org.apache.spark.sql.catalyst.expressions.{GenericInternalRow, UnsafeArrayData}
import org.apache.spark.sql.catalyst.util.{GenericArrayData, MapData}
import org.apache.spark.unsafe.types.UTF8String

/** The values that Spark's internal rows hold. */
private[sparkdeep] object SparkValues {
  private val ObjectBytes = 48L

  def struct(fields: Any*): Any = new GenericInternalRow(fields.toArray)
  def array(items: Seq[Any]): Any = new GenericArrayData(items.toArray[Any])
  def floats(values: Array[Float]): Any = UnsafeArrayData.fromPrimitiveArray(values)
  def string(text: String): Any = UTF8String.fromString(text)

  /** The heap that such a value takes, near enough. */
  def bytes(value: Any): Long = ObjectBytes + (value match {
    case array: UnsafeArrayData  => array.getSizeInBytes.toLong
    case array: GenericArrayData => array.array.foldLeft(0L)(_ + bytes(_))
    case row: GenericInternalRow => row.values.foldLeft(0L)(_ + bytes(_))
    case map: MapData            => bytes(map.valueArray())
    case text: UTF8String        => text.numBytes.toLong
    case data: Array[Byte]       => data.length.toLong
    case _                       => 0L
  })
}
