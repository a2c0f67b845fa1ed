package sparkdeep.decoders

import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData
import org.apache.spark.sql.catalyst.util.{ArrayBasedMapData, ArrayData, GenericArrayData}
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.Platform

import sparkdeep.ModelException
import sparkdeep.models.StoredModel
import sparkdeep.runtime.{Dense, LoadedModel, Signature, TensorSpec}

/** An output of a model of tensors, as it is: a scalar, nested arrays, or a ZipMap's map. */
private[sparkdeep] final case class PlainTensor(spec: TensorSpec, mayBeScalar: Boolean)(
    modelName: String
) extends Decoder {
  def tensors: Seq[String] = Seq(spec.name)

  def dataType: DataType = {
    spec.checkFitsAColumn("output", modelName, mayBeScalar)
    if (spec.keys.isEmpty) PlainTensor.columnType(spec)
    else MapType(if (spec.keys.head.isInstanceOf[String]) StringType else LongType, FloatType)
  }

  def open(model: LoadedModel): (Array[Dense], Any) => Any = {
    val isText = spec.element.name == "string"
    val bytes = PlainTensor.Types(spec.element.name).defaultSize
    def value(values: Array[_], offset: Int, shape: Seq[Int]): Any =
      if (shape.isEmpty) {
        if (isText) SparkValues.string(values(offset).toString) else values(offset)
      } else if (shape.tail.isEmpty && !isText) {
        val start = offset * bytes + (bytes match {
          case 8 => Platform.LONG_ARRAY_OFFSET
          case _ => Platform.BYTE_ARRAY_OFFSET
        })
        UnsafeArrayData.fromPrimitiveArray(values, start, shape.head, bytes)
      } else {
        val step = shape.tail.product
        SparkValues.array(
          (0 until shape.head).map(i => value(values, offset + i * step, shape.tail))
        )
      }
    val keys = new GenericArrayData(
      spec.keys
        .map {
          case text: String => SparkValues.string(text)
          case number       => number
        }
        .toArray[Any]
    )
    (outputs, _) => {
      val result = value(outputs(0).values, outputs(0).offset, outputs(0).shape)
      if (spec.keys.isEmpty) result
      else if (outputs(0).size == spec.keys.size)
        new ArrayBasedMapData(keys, result.asInstanceOf[ArrayData])
      else
        throw new ModelException(
          s"$modelName gives ${outputs(0).size} scores, but has ${spec.keys.size} labels."
        )
    }
  }
}

private[sparkdeep] object PlainTensor {
  private val Types: Map[String, DataType] = Map(
    "float" -> FloatType,
    "float16" -> FloatType,
    "double" -> DoubleType,
    "int64" -> LongType,
    "int32" -> IntegerType,
    "int16" -> ShortType,
    "int8" -> ByteType,
    "uint8" -> ShortType,
    "bool" -> BooleanType,
    "string" -> StringType
  )

  /** The type of a column with one of a tensor's rows in each cell. */
  def columnType(spec: TensorSpec): DataType =
    spec.rowShape.foldLeft(Types(spec.element.name))((inner, _) => ArrayType(inner))

  def offered(model: StoredModel): Seq[(String, Decoder)] =
    if (model.description.input != "tensor") Nil
    else {
      val signature = Signature.of(model)
      val mayBeScalar = signature.fixedBatch.contains(1)
      signature.outputs.map(spec => spec.name -> PlainTensor(spec, mayBeScalar)(model.name))
    }
}
