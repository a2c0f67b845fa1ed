package sparkdeep.encoders

import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData
import org.apache.spark.sql.catalyst.util.{ArrayData, GenericArrayData, MapData}
import org.apache.spark.sql.types._
import org.apache.spark.sql.vectorized.{ColumnarArray, ColumnVector}

import sparkdeep.InputException
import sparkdeep.decoders.PlainTensor
import sparkdeep.runtime.{Dense, RowValue, Sparse, TensorSpec}

/** Reads a column's internal values as rows of a model's input. `docs/tensors.md` has the rules. */
private[sparkdeep] final class TensorColumn(
    spec: TensorSpec,
    dataType: DataType,
    nullsAreNaN: Boolean
) {
  import TensorColumn._

  private val element = spec.element
  private val (depth, leaf) = nesting(dataType)
  private val known = spec.rowShape.filter(_ >= 0).product

  val read: Any => RowValue = dataType match {
    case _: ArrayType if depth > 1 => value => nested(value.asInstanceOf[ArrayData])
    case _: ArrayType              => value => flat(values(value.asInstanceOf[ArrayData], leaf))
    case MapType(key, item, _)     =>
      value => {
        val map = value.asInstanceOf[MapData]
        sparse(longs(map.keyArray(), key), values(map.valueArray(), item))
      }
    case _ if isVector(dataType) => value => vector(value.asInstanceOf[InternalRow])
    case _                       =>
      value => new Dense(spec.rowShape, values(new GenericArrayData(Array[Any](value)), leaf))
  }

  private def fail(found: String): Nothing = throw new InputException(
    s"The input '${spec.name}' takes ${element.name} ${TensorSpec.show(spec.rowShape)} in each " +
      s"row, but a row has $found."
  )

  private def flatShape(size: Int): Seq[Int] =
    if (size == spec.width) spec.rowShape
    else if (spec.width < 0 && known > 0 && size % known == 0)
      spec.rowShape.map(side => if (side < 0) size / known else side)
    else fail(s"$size values")

  def flat(items: Array[_]): Dense = new Dense(flatShape(items.length), items)

  private def nested(outer: ArrayData): Dense = {
    val (sides, innermost) =
      (1 until depth).foldLeft((Vector(outer.numElements()), Vector(outer))) {
        case ((found, arrays), level) =>
          arrays.foreach(noNulls)
          val inner = arrays.flatMap(array => (0 until array.numElements()).map(array.getArray))
          val side = inner.headOption.fold(spec.rowShape(level).max(0))(_.numElements())
          if (inner.exists(_.numElements() != side)) fail("inner arrays of different lengths")
          (found :+ side, inner)
      }
    if (sides.zip(spec.rowShape).exists { case (has, needs) => needs >= 0 && has != needs })
      fail(s"shape ${TensorSpec.show(sides)}")
    val all = element.allocate(sides.product)
    for (i <- innermost.indices)
      System.arraycopy(values(innermost(i), leaf), 0, all, i * sides.last, sides.last)
    new Dense(sides, all)
  }

  private def vector(fields: InternalRow): RowValue = {
    val items = values(fields.getArray(3), DoubleType)
    if (fields.getByte(0) == DenseVector) flat(items)
    else {
      val (size, indices) = (fields.getInt(1), longs(fields.getArray(2), IntegerType))
      val shape = flatShape(size)
      if (spec.width >= 0) sparse(indices, items)
      else new Dense(shape, new Sparse(indices, items).scatter(element, size))
    }
  }

  private def sparse(indices: Array[Long], items: Array[_]): Sparse = {
    for (i <- indices.indices)
      if (indices(i) < 0 || indices(i) >= spec.width) fail(s"the index ${indices(i)}")
    new Sparse(indices, items)
  }

  private def hasNulls(array: ArrayData): Boolean = {
    val count = if (mayHaveNulls(array)) array.numElements() else 0
    var i = 0
    while (i < count && !array.isNullAt(i)) i += 1
    i < count
  }

  private def noNulls(array: ArrayData): Unit = if (hasNulls(array)) fail("a null inside it")

  private def longs(array: ArrayData, from: DataType): Array[Long] =
    if (from == LongType) array.toLongArray()
    else {
      val result = new Array[Long](array.numElements())
      if (from == IntegerType) for (i <- result.indices) result(i) = array.getInt(i).toLong
      else if (from == BooleanType) for (i <- result.indices if array.getBoolean(i)) result(i) = 1
      else for (i <- result.indices) result(i) = array.get(i, from).asInstanceOf[Number].longValue
      result
    }

  private def doubles(array: ArrayData, from: DataType): Array[Double] =
    if (from == DoubleType) array.toDoubleArray()
    else {
      val result = new Array[Double](array.numElements())
      for (i <- result.indices) result(i) = ScalarColumns.number(array.get(i, from))
      result
    }

  private def values(array: ArrayData, from: DataType): Array[_] =
    if (!hasNulls(array)) valuesWithoutNulls(array, from)
    else if (!element.isFloating) fail("a null inside it")
    else if (!nullsAreNaN) fail("a null inside it. With nulls=\"nan\", that is passed on as NaN")
    else {
      val numbers = new Array[Double](array.numElements())
      for (i <- numbers.indices)
        numbers(i) = ScalarColumns.number(if (array.isNullAt(i)) null else array.get(i, from))
      valuesWithoutNulls(UnsafeArrayData.fromPrimitiveArray(numbers), DoubleType)
    }

  private def valuesWithoutNulls(array: ArrayData, from: DataType): Array[_] = {
    if (element.name == "double") doubles(array, from)
    else if (element.isFloating && from == FloatType) array.toFloatArray()
    else if (element.isFloating) {
      val exact = doubles(array, from)
      val result = new Array[Float](exact.length)
      for (i <- result.indices) result(i) = exact(i).toFloat
      result
    } else if (element.name == "string")
      Array.tabulate(array.numElements())(array.getUTF8String(_).toString)
    else {
      val result = longs(array, from)
      for (i <- result.indices)
        if (result(i) < element.lowest || result(i) > element.highest && element.isWhole)
          fail(s"the value ${result(i)}")
      result
    }
  }
}

private[sparkdeep] object TensorColumn {
  private val DenseVector = 1

  private val Items = classOf[ColumnarArray].getDeclaredField("data")
  Items.setAccessible(true)

  /** A scan knows whether a whole column has nulls. Testing each item would slow a job by a tenth. */
  private def mayHaveNulls(array: ArrayData): Boolean =
    !array.isInstanceOf[ColumnarArray] || Items.get(array).asInstanceOf[ColumnVector].hasNull

  private[encoders] def isVector(dataType: DataType): Boolean =
    !dataType.isInstanceOf[ArrayType] &&
      (dataType == VectorType || dataType.catalogString == VectorType.catalogString)

  private def nesting(dataType: DataType): (Int, DataType) = dataType match {
    case ArrayType(inner, _) => nesting(inner) match { case (depth, leaf) => (depth + 1, leaf) }
    case _                   => (0, dataType)
  }

  /** Why a column of `dataType` cannot feed the input, if it cannot. */
  def refusal(spec: TensorSpec, dataType: DataType): Option[String] = {
    val (element, rank) = (spec.element, spec.rowShape.size)
    def whole(t: DataType): Boolean = Seq(ByteType, ShortType, IntegerType, LongType).contains(t)
    def holds(t: DataType): Boolean = t == NullType || (
      if (element.isFloating) t.isInstanceOf[NumericType]
      else if (element.isWhole) whole(t)
      else if (element.name == "bool") t == BooleanType
      else t.isInstanceOf[StringType]
    )
    val flat = rank > 0 && spec.rowShape.count(_ < 0) <= 1
    val fits = dataType match {
      case NullType              => true
      case MapType(key, item, _) =>
        rank > 0 && spec.width >= 0 && element.isFloating && (whole(
          key
        ) || key == NullType) && holds(item)
      case _ if isVector(dataType) => flat && element.isFloating
      case _                       =>
        val (depth, leaf) = nesting(dataType)
        holds(leaf) && (depth == rank || depth == 1 && flat || depth == 0 && spec.width == 1)
    }
    def expected = PlainTensor.columnType(spec).simpleString
    if (fits) None
    else
      Some(
        s"The input '${spec.name}' is $spec, so it takes a column like $expected, but this is ${dataType.simpleString}"
      )
  }

  /** The heap that a row's value takes, near enough. */
  def bytes(value: RowValue): Long = value.values match {
    case texts: Array[String] => texts.map(_.length + 48L).sum
    case numbers              =>
      val each = if (numbers.isInstanceOf[Array[Float]]) 4L else 8L
      (if (value.isInstanceOf[Sparse]) each + 8 else each) * numbers.length
  }
}
