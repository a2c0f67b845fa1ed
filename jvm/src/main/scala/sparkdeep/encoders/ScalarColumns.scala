package sparkdeep.encoders

import org.apache.spark.sql.catalyst.util.GenericArrayData
import org.apache.spark.sql.types._

import sparkdeep.runtime.{RowValue, TensorSpec}

/** Reads the scalar columns at `span` of a row's arguments as the values of one input, in order. */
private[encoders] final class ScalarColumns(spec: TensorSpec, span: Range) {
  private val (first, count) = (span.start, span.size)
  private val itemType = spec.element match {
    case element if element.isFloating => DoubleType
    case element if element.isWhole    => LongType
    case element                       => if (element.name == "bool") BooleanType else StringType
  }
  private val asArray = new TensorColumn(spec, ArrayType(itemType), nullsAreNaN = false)

  /** A null is NaN. Where the input has no NaN, it makes the whole value a null. */
  def read(arguments: Array[Any]): RowValue =
    if (itemType == DoubleType && spec.element.name != "double") {
      val numbers = new Array[Float](count)
      var i = 0
      while (i < count) { numbers(i) = ScalarColumns.number(arguments(first + i)).toFloat; i += 1 }
      asArray.flat(numbers)
    } else if (itemType == DoubleType)
      asArray.flat(Array.tabulate(count)(i => ScalarColumns.number(arguments(first + i))))
    else {
      val items = Array.tabulate[Any](count) { i =>
        arguments(first + i) match {
          case whole: Number => whole.longValue
          case other         => other
        }
      }
      if (items.contains(null)) null else asArray.read(new GenericArrayData(items))
    }
}

private[encoders] object ScalarColumns {
  def isScalar(dataType: DataType): Boolean = dataType match {
    case _: ArrayType | _: MapType | _: StructType => false
    case _                                         => !TensorColumn.isVector(dataType)
  }

  def refusal(spec: TensorSpec, types: Seq[DataType]): Option[String] = types.collectFirst {
    case has if !isScalar(has) || TensorColumn.refusal(spec, ArrayType(has)).nonEmpty =>
      s"The input '${spec.name}' is $spec, so each of its columns must be one such value, but " +
        s"this is ${has.simpleString}"
  }

  /** One of Spark's internal numbers, with NaN for a null. */
  def number(value: Any): Double = value match {
    case null             => Double.NaN
    case float: Float     => float.toDouble
    case decimal: Decimal => decimal.toDouble
    case number           => number.asInstanceOf[Number].doubleValue
  }
}
