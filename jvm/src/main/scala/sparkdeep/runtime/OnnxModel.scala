package sparkdeep.runtime

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.file.Path
import java.util.Collections

import scala.util.control.NonFatal

import ai.djl.{Device, MalformedModelException, Model}
import ai.djl.engine.Engine
import ai.djl.ndarray.NDList
import ai.djl.ndarray.types.{DataType, Shape}
import ai.djl.onnxruntime.engine.{OrtEngineProvider, OrtSymbolBlock}
import ai.djl.translate.{NoBatchifyTranslator, TranslateException, TranslatorContext}
import ai.onnxruntime.{NodeInfo, OrtEnvironment, OrtException, OrtProvider, OrtSession, TensorInfo}
import ai.onnxruntime.providers.OrtCUDAProviderOptions

import sparkdeep.{BackendException, ModelException}

/** An input or output of a graph. A free dimension is -1. */
private[sparkdeep] final case class TensorSpec(name: String, element: String, shape: Seq[Long])

/** A graph loaded by DJL. Any number of threads may run it; each run uses only its own thread. */
private[sparkdeep] final class OnnxModel(name: String, graph: Path, gpu: Option[Int])
    extends AutoCloseable {
  private val model: Model = OnnxModel.load(name, graph, gpu)

  // DJL tells neither the shapes nor the element types.
  private val session = OnnxModel
    .hiddenField(classOf[OrtSymbolBlock], "session")
    .get(model.getBlock)
    .asInstanceOf[OrtSession]
  val inputs: Seq[TensorSpec] = specs(session.getInputInfo)
  val outputs: Seq[TensorSpec] = specs(session.getOutputInfo)

  /** Runs a graph of one input, held in a direct buffer, and gives the `wanted` outputs' rows. */
  def run(
      input: ByteBuffer,
      element: DataType,
      shape: Seq[Long],
      wanted: Seq[String]
  ): Seq[Array[Array[Float]]] = {
    val predictor =
      model.newPredictor(new NoBatchifyTranslator[ByteBuffer, Seq[Array[Array[Float]]]] {
        def processInput(context: TranslatorContext, data: ByteBuffer): NDList =
          new NDList(context.getNDManager.create(data, new Shape(shape: _*), element))

        def processOutput(context: TranslatorContext, results: NDList): Seq[Array[Array[Float]]] =
          wanted.map { output =>
            val result = results.get(output)
            if (result.getShape.isScalar || result.getShape.get(0) != shape.head)
              throw new ModelException(
                s"The output '$output' of $name has shape ${result.getShape} for a batch of " +
                  s"${shape.head}. Its first dimension must be the batch."
              )
            val values =
              if (result.getDataType == DataType.FLOAT64) result.toDoubleArray.map(_.toFloat)
              else result.toFloatArray
            val width = values.length / shape.head.toInt
            Array.tabulate(shape.head.toInt)(i => values.slice(i * width, (i + 1) * width))
          }
      })
    try predictor.predict(input)
    catch { case e: TranslateException if e.getCause != null => throw e.getCause }
    finally predictor.close()
  }

  def close(): Unit = model.close()

  private def specs(nodes: java.util.Map[String, NodeInfo]): Seq[TensorSpec] =
    nodes.values.toArray(Array.empty[NodeInfo]).toList.map { node =>
      node.getInfo match {
        case info: TensorInfo =>
          TensorSpec(node.getName, info.`type`.name.toLowerCase, info.getShape.toList)
        case _ => TensorSpec(node.getName, "not a tensor", Nil)
      }
    }
}

private[sparkdeep] object OnnxModel {
  private val buffers = ThreadLocal.withInitial[ByteBuffer](() => ByteBuffer.allocateDirect(0))

  /** The calling thread's input buffer, valid until it asks again. */
  def inputBuffer(bytes: Int): ByteBuffer = {
    if (buffers.get.capacity < bytes) buffers.set(ByteBuffer.allocateDirect(bytes))
    buffers.get.slice(0, bytes).order(ByteOrder.nativeOrder)
  }

  /** DJL's ONNX Runtime engine. A failure is kept, since a second try would hide its cause. */
  def engine: Engine = started.fold(error => throw error, identity)

  private lazy val started: Either[BackendException, Engine] =
    try Right(start())
    catch {
      case e @ (NonFatal(_) | _: LinkageError) =>
        val cause = Iterator.iterate(e)(_.getCause).takeWhile(_ != null).take(16).toList.last
        Left(
          new BackendException(
            s"ONNX Runtime could not start in this JVM: $cause. Its libraries are unpacked into " +
              s"java.io.tmpdir (${sys.props("java.io.tmpdir")}), which must allow execution, " +
              "and on Linux they need glibc 2.28 or later.",
            e
          )
        )
    }

  private def start(): Engine = {
    System.setProperty("OPT_OUT_TRACKING", "true")
    for (
      (key, value) <- Seq(
        "ai.djl.onnx.disable_alternative" -> "true",
        "ai.djl.onnxruntime.num_threads" -> "1",
        "ai.djl.onnxruntime.num_interop_threads" -> "1"
      )
    ) System.getProperties.putIfAbsent(key, value)
    // DJL reports home as its Engine class loads, and an OPT_OUT_TRACKING=1 in the environment both
    // wins over the property and reads as false. Offline mode stops that too, but would also stop
    // the user's own model zoo, so it lasts only for this call.
    val offline = sys.props.put("ai.djl.offline", "true")
    try Engine.registerEngine(new OrtEngineProvider)
    finally offline.fold(sys.props -= "ai.djl.offline")(sys.props += "ai.djl.offline" -> _)
    val engine = Engine.getEngine("OnnxRuntime")
    // DJL would find this out by trying CUDA, and log a warning on every machine that has none.
    if (!OrtEnvironment.getAvailableProviders.contains(OrtProvider.CUDA))
      hiddenField(classOf[Engine], "defaultDevice").set(engine, Device.cpu)
    engine
  }

  private def hiddenField(owner: Class[_], name: String): java.lang.reflect.Field = {
    val field = owner.getDeclaredField(name)
    field.setAccessible(true)
    field
  }

  private def load(name: String, graph: Path, gpu: Option[Int]): Model = {
    // The device stays the CPU for DJL, which would otherwise add CUDA itself, with TF32 on.
    val model = engine.newModel(name, Device.cpu)
    val options = new OrtSession.SessionOptions
    try {
      options.setIntraOpNumThreads(1)
      options.setInterOpNumThreads(1)
      gpu.foreach(addCuda(options, _))
      model.load(graph, null, Collections.singletonMap("sessionOptions", options))
      model
    } catch {
      case NonFatal(e) =>
        model.close()
        if (!e.isInstanceOf[MalformedModelException]) throw e
        throw new ModelException(s"$name could not be loaded: ${e.getCause.getMessage}", e)
    } finally options.close()
  }

  private def addCuda(options: OrtSession.SessionOptions, gpu: Int): Unit =
    try {
      val cuda = new OrtCUDAProviderOptions(gpu)
      try {
        cuda.add("use_tf32", "0")
        options.addCUDA(cuda)
      } finally cuda.close()
    } catch {
      case e: OrtException =>
        throw new BackendException(
          "A GPU was asked for or assigned, but ONNX Runtime cannot use one. Put " +
            "com.microsoft.onnxruntime:onnxruntime_gpu:1.28.0 first on the classpath, or pass " +
            s"""device="cpu". (${e.getMessage})""",
          e
        )
    }
}
