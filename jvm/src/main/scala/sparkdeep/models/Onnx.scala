package sparkdeep.models

import java.nio.{ByteBuffer, ByteOrder}

import org.apache.hadoop.thirdparty.protobuf.{ByteString, CodedOutputStream}

/** Writes entries of an ONNX graph. The numbers are those of the fields in `onnx.proto`. */
private[sparkdeep] object Onnx {
  val Graph: Int = 7 // Of a model. The next four are of a graph.
  val Node: Int = 1
  val Input: Int = 11
  val Output: Int = 12
  val InnerValue: Int = 13

  val code: Map[String, Long] =
    Map("float" -> 1L, "uint8" -> 2L, "int32" -> 6L, "float16" -> 10L, "double" -> 11L)

  /** An attribute is a `Long`, a `Seq[Long]`, or a tensor's bytes. */
  def node(
      operator: String,
      inputs: Seq[String],
      output: String,
      attributes: (String, Any)*
  ): ByteString = {
    val written = attributes.map {
      case (name, numbers: Seq[_]) => message(Seq(1 -> name, 20 -> 7L) ++ numbers.map(8 -> _): _*)
      case (name, tensor: ByteString) => message(1 -> name, 20 -> 4L, 5 -> tensor)
      case (name, number)             => message(1 -> name, 20 -> 2L, 3 -> number)
    }
    message(
      Node -> message(
        inputs.map(1 -> _) ++ Seq(2 -> output, 4 -> operator) ++ written.map(5 -> _): _*
      )
    )
  }

  /** Of an `Array[Int]` or an `Array[Float]`: a list or, given its `rows`, a matrix. */
  def constant(name: String, values: Array[_], rows: Option[Int] = None): ByteString = {
    val data = ByteBuffer.allocate(4 * values.length).order(ByteOrder.LITTLE_ENDIAN)
    val element = values match {
      case floats: Array[Float] => data.asFloatBuffer.put(floats); "float"
      case _                    => data.asIntBuffer.put(values.asInstanceOf[Array[Int]]); "int32"
    }
    val shape = rows.toList :+ values.length / rows.getOrElse(1)
    val content = Seq(2 -> code(element), 9 -> ByteString.copyFrom(data))
    val tensor = message(shape.map(1 -> _.toLong) ++ content: _*)
    node("Constant", Nil, name, "value" -> tensor)
  }

  /** An `Input` or `Output`. A free dimension is -1. */
  def value(field: Int, name: String, element: String, shape: Seq[Int]): ByteString = {
    val sides = shape.map(side => 1 -> (if (side < 0) message() else message(1 -> side.toLong)))
    val tensorType = message(1 -> code(element), 2 -> message(sides: _*))
    message(field -> message(1 -> name, 2 -> message(1 -> tensorType)))
  }

  /** A whole model, of opset 13. */
  def model(entries: ByteString*): ByteString = {
    val graph = entries.foldLeft(message(2 -> "graph"))(_ concat _)
    message(1 -> 8L, 8 -> message(2 -> 13L), Graph -> graph)
  }

  def message(fields: (Int, Any)*): ByteString = {
    val bytes = ByteString.newOutput()
    val out = CodedOutputStream.newInstance(bytes)
    fields.foreach {
      case (field, text: String)      => out.writeString(field, text)
      case (field, inner: ByteString) => out.writeBytes(field, inner)
      case (field, number)            => out.writeInt64(field, number.asInstanceOf[Long])
    }
    out.flush()
    bytes.toByteString
  }
}
