package sparkdeep.search

import java.nio.{ByteBuffer, ByteOrder, FloatBuffer}
import java.util.{Map => JMap, Set => JSet}

import ai.onnxruntime.{OnnxTensor, OrtEnvironment, OrtSession}

import sparkdeep.models.Onnx
import sparkdeep.runtime.Engines

/** The dot products of two matrices' rows, and the greatest for each row of the first, by ONNX Runtime, on the calling thread. */
private[search] object Products {
  private lazy val session: OrtSession = {
    Engines.onnx
    val graph = Onnx.model(
      Onnx.node("Gemm", Seq("a", "b"), "products", "transB" -> 1L),
      Onnx.node("ReduceMax", Seq("products"), "maxima", "axes" -> Seq(1L)),
      Onnx.value(Onnx.Output, "maxima", "float", Seq(-1, 1)),
      Onnx.value(Onnx.Input, "a", "float", Seq(-1, -1)),
      Onnx.value(Onnx.Input, "b", "float", Seq(-1, -1)),
      Onnx.value(Onnx.Output, "products", "float", Seq(-1, -1))
    )
    val options = new OrtSession.SessionOptions
    try {
      options.setIntraOpNumThreads(1)
      OrtEnvironment.getEnvironment.createSession(graph.toByteArray, options)
    } finally options.close()
  }

  def buffer(floats: Int): FloatBuffer =
    ByteBuffer.allocateDirect(4 * floats).order(ByteOrder.nativeOrder).asFloatBuffer

  /** Fills the starts of `out` and `maxima` with a row for each row of `a`. The buffers are direct. */
  def apply(
      a: FloatBuffer,
      b: FloatBuffer,
      width: Int,
      out: FloatBuffer,
      maxima: FloatBuffer
  ): Unit = {
    val (engine, rows, columns) = (session, a.remaining / width, b.remaining / width)
    def matrix(values: FloatBuffer, shape: Int*): OnnxTensor = OnnxTensor.createTensor(
      OrtEnvironment.getEnvironment,
      values.duplicate().limit(shape.product),
      shape.map(_.toLong).toArray
    )
    val inputs = JMap.of("a", matrix(a, rows, width), "b", matrix(b, columns, width))
    val outputs = JMap.of("products", matrix(out, rows, columns), "maxima", matrix(maxima, rows, 1))
    try engine.run(inputs, JSet.of[String](), outputs).close()
    finally Seq(inputs, outputs).foreach(_.values.forEach(_.close()))
  }
}
