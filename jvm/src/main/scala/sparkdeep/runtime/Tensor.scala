package sparkdeep.runtime

import java.nio.ByteBuffer

import ai.onnxruntime.{OnnxJavaType, OnnxTensor, TensorInfo}
import ai.onnxruntime.platform.Fp16Conversions

import sparkdeep.ModelException

/** One row's value for a model's input. */
private[sparkdeep] sealed trait RowValue {

  /** Floats, doubles, strings, or else longs, as the input's `Element` holds them. */
  def values: Array[_]
}

/** One row of an input or output: `size` of `values`, from `offset` on. */
private[sparkdeep] final class Dense(val shape: Seq[Int], val values: Array[_], val offset: Int = 0)
    extends RowValue {
  def size: Int = shape.product

  /** A row of floats or doubles, as floats. */
  def floats: Array[Float] = values match {
    case floats: Array[Float] => java.util.Arrays.copyOfRange(floats, offset, offset + size)
    case _ => Array.tabulate(size)(i => values(offset + i).asInstanceOf[Double].toFloat)
  }
}

/** The values that are not zero, and their places in the flattened row. */
private[sparkdeep] final class Sparse(val indices: Array[Long], val values: Array[_])
    extends RowValue {
  def scatter(element: Element, size: Int): Array[_] = {
    val dense = element.allocate(size)
    for (i <- indices.indices) System.arraycopy(values, i, dense, indices(i).toInt, 1)
    dense
  }
}

/** An input or output of a graph. A free dimension is -1. With `keys`, each row stands for a map. */
private[sparkdeep] final case class TensorSpec(
    name: String,
    element: Element,
    shape: Seq[Int],
    keys: Seq[Any] = Nil
) {
  val rowShape: Seq[Int] = shape.drop(1)

  /** The number of values in a row, or -1 if that is free. */
  val width: Int = if (rowShape.contains(-1)) -1 else rowShape.product

  def checkFitsAColumn(role: String, model: String, mayBeScalar: Boolean = false): Unit = {
    def fail(problem: String): Unit = throw new ModelException(
      s"The $role '$name' of $model $problem."
    )
    if (!element.isSupported) fail(s"is ${element.name}, for which Spark has no type")
    if (shape.isEmpty && !mayBeScalar) fail("states no shape that starts with the batch")
  }

  override def toString: String = s"${element.name} ${TensorSpec.show(shape)}"
}

private[sparkdeep] object TensorSpec {
  def show(shape: Seq[Int]): String =
    shape.map(size => if (size < 0) "?" else size.toString).mkString("[", ", ", "]")
}

/** A type of a tensor's elements, by its name in ONNX. */
private[sparkdeep] final case class Element(name: String) {
  private val kind = Element.Kinds.get(name)
  def isSupported: Boolean = kind.nonEmpty
  def javaType: OnnxJavaType = kind.get
  val isFloating: Boolean = Set("float", "float16", "double")(name)
  val isWhole: Boolean = name.contains("int")
  val bytes: Int = kind.fold(0)(_.size)
  val lowest: Long = if (!isWhole || name == "uint8") 0 else -1L << 8 * bytes - 1
  val highest: Long = if (name == "uint8") 255 else ~lowest

  def allocate(size: Int): Array[_] =
    if (name == "double") new Array[Double](size)
    else if (isFloating) new Array[Float](size)
    else if (name == "string") new Array[String](size)
    else new Array[Long](size)

  /** Appends `values`. Floats may go to any type that an image model takes. */
  def put(values: Array[_], buffer: ByteBuffer): Unit = {
    val end = buffer.position() + values.length * bytes
    values match {
      case floats: Array[Float] =>
        if (bytes == 4) buffer.asFloatBuffer.put(floats)
        else
          for (i <- floats.indices) bytes match {
            case 2 => buffer.putShort(Fp16Conversions.floatToFp16(floats(i)))
            case 8 => buffer.putDouble(floats(i).toDouble)
            case _ => buffer.put(Element.toUint8(floats(i)).toByte)
          }
      case samples: Array[Byte]   => buffer.put(samples)
      case doubles: Array[Double] => buffer.asDoubleBuffer.put(doubles)
      case longs: Array[Long]     =>
        if (bytes == 8) buffer.asLongBuffer.put(longs)
        else
          for (i <- longs.indices) bytes match {
            case 4 => buffer.putInt(longs(i).toInt)
            case 2 => buffer.putShort(longs(i).toShort)
            case _ => buffer.put(longs(i).toByte)
          }
      case other => throw new IllegalStateException(s"$name cannot hold a ${other.getClass}.")
    }
    buffer.position(end)
  }

  /** An output's values, flat, in the narrowest of Spark's types that holds them. */
  def get(tensor: OnnxTensor): Array[_] = name match {
    case "float"   => tensor.getFloatBuffer.array
    case "float16" => tensor.getShortBuffer.array.map(Fp16Conversions.fp16ToFloat)
    case "double"  => tensor.getDoubleBuffer.array
    case "int64"   => tensor.getLongBuffer.array
    case "int32"   => tensor.getIntBuffer.array
    case "int16"   => tensor.getShortBuffer.array
    case "int8"    => tensor.getByteBuffer.array
    case "uint8"   => tensor.getByteBuffer.array.map(byte => (byte & 255).toShort)
    case "bool"    => tensor.getByteBuffer.array.map(_ != 0)
    case _         => StringTensors.read(tensor)
  }
}

private[sparkdeep] object Element {
  private val Kinds = Map(
    "float" -> OnnxJavaType.FLOAT,
    "float16" -> OnnxJavaType.FLOAT16,
    "double" -> OnnxJavaType.DOUBLE,
    "int64" -> OnnxJavaType.INT64,
    "int32" -> OnnxJavaType.INT32,
    "int16" -> OnnxJavaType.INT16,
    "int8" -> OnnxJavaType.INT8,
    "uint8" -> OnnxJavaType.UINT8,
    "bool" -> OnnxJavaType.BOOL,
    "string" -> OnnxJavaType.STRING
  )

  def toUint8(value: Float): Int = math.rint(value.toDouble).max(0).min(255).toInt

  def of(info: TensorInfo): Element =
    Element(
      info.onnxType.name
        .stripPrefix("ONNX_TENSOR_ELEMENT_DATA_TYPE_")
        .toLowerCase(java.util.Locale.ROOT)
    )
}
