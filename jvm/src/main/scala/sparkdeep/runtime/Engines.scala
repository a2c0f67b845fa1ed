package sparkdeep.runtime

import java.lang.management.ManagementFactory
import java.nio.file.Path
import java.util.Collections
import javax.management.ObjectName

import scala.util.Try
import scala.util.control.NonFatal

import ai.djl.{Device, MalformedModelException, Model}
import ai.djl.engine.Engine
import ai.djl.huggingface.tokenizers.jni.LibUtils
import ai.djl.onnxruntime.engine.{OrtEngineProvider, OrtSymbolBlock}
import ai.onnxruntime.{OrtEnvironment, OrtLoggingLevel, OrtProvider, OrtSession}

import sparkdeep.{BackendException, ModelException}
import sparkdeep.models.{GraphEdit, ZipMaps}

/** The one place where DJL and ONNX Runtime start, and where graphs are loaded. */
private[sparkdeep] object Engines {

  /**
   * Runs a call on which DJL would report home. An OPT_OUT_TRACKING=1 in the environment both wins
   * over the property and reads as false. Offline mode stops the report too, but would also stop
   * the user's own model zoo, so it lasts only for this call.
   */
  def silently[A](call: => A): A = synchronized {
    System.setProperty("OPT_OUT_TRACKING", "true")
    val offline = sys.props.put("ai.djl.offline", "true")
    try call
    finally offline.fold(sys.props -= "ai.djl.offline")(sys.props += "ai.djl.offline" -> _)
  }

  /** Loads DJL's registry of engines. In a shaded jar, it may not find ONNX Runtime by itself. */
  lazy val registry: Unit = silently(Engine.registerEngine(new OrtEngineProvider))

  /** DJL's ONNX Runtime engine. A failure is kept, since a second try would hide its cause. */
  def onnx: Engine = started.get

  private lazy val started: Try[Engine] = Try(native("ONNX Runtime")(start()))

  /** Loads the tokenizers' native library. */
  def tokenizers(): Unit = {
    // On a host with a GPU, DJL would download a CUDA build that tokenizing does not use.
    System.getProperties.putIfAbsent("RUST_FLAVOR", "cpu")
    native("The tokenizers library", "DJL_CACHE_DIR (by default ~/.djl.ai)", "2.34")(
      silently(LibUtils.checkStatus())
    )
  }

  /** Loads native code, or says why it may not load. */
  def native[A](name: String, folder: String = TempFolder, glibc: String = "2.28")(load: => A): A =
    try load
    catch {
      case e @ (NonFatal(_) | _: LinkageError) =>
        throw new BackendException(
          s"$name could not start in this JVM: ${rootCause(e)}. It is unpacked into $folder, " +
            s"which must allow execution, and on Linux it needs glibc $glibc or later.",
          e
        )
    }

  /**
   * glibc keeps what a closed model freed, in an arena for each thread, so that taking turns with
   * models would grow without end. JDKs before 17.0.9, and other systems, have no such command.
   */
  def returnFreedMemory(): Try[AnyRef] = Try {
    val commands = new ObjectName("com.sun.management:type=DiagnosticCommand")
    ManagementFactory.getPlatformMBeanServer.invoke(commands, "systemTrimNativeHeap", null, null)
  }

  private def TempFolder: String = s"java.io.tmpdir (${sys.props("java.io.tmpdir")})"

  private def rootCause(error: Throwable): Throwable =
    Iterator.iterate(error)(_.getCause).takeWhile(_ != null).take(16).toList.last

  private def start(): Engine = {
    for (
      (key, value) <- Seq(
        "ai.djl.onnx.disable_alternative" -> "true",
        "ai.djl.onnxruntime.num_threads" -> "1",
        "ai.djl.onnxruntime.num_interop_threads" -> "1"
      )
    ) System.getProperties.putIfAbsent(key, value)
    registry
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

  /**
   * A model, and its session, which DJL hides. DJL's own way to run one tells no shapes, computes
   * every output, and misplaces strings. Without `tuned` a graph loads quickly, to be looked at.
   */
  def load(
      name: String,
      graph: Path,
      edit: Option[GraphEdit],
      gpu: Option[Int],
      tuned: Boolean
  ): (Model, OrtSession) =
    GraphEdit.applied(edit.toList ++ ZipMaps.read(graph, name).map(_.removal), graph, name)(
      open(name, _, gpu, tuned)
    )

  def checkGpu(gpu: Int): Unit = {
    onnx
    val options = new OrtSession.SessionOptions
    try Gpus.current.addTo(options, gpu)
    finally options.close()
  }

  private def open(
      name: String,
      graph: Path,
      gpu: Option[Int],
      tuned: Boolean
  ): (Model, OrtSession) = {
    // The device stays the CPU for DJL, which would otherwise add CUDA itself, with TF32 on.
    val model = onnx.newModel(name, Device.cpu)
    val options = new OrtSession.SessionOptions
    try {
      options.setIntraOpNumThreads(1)
      options.setInterOpNumThreads(1)
      // LightGBM's exports state a wrong shape, about which every run would warn.
      if (gpu.isEmpty) options.setSessionLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR)
      if (!tuned) {
        options.setOptimizationLevel(OrtSession.SessionOptions.OptLevel.NO_OPT)
        options.addConfigEntry("session.disable_prepacking", "1")
      }
      gpu.foreach(Gpus.current.addTo(options, _))
      model.load(graph, null, Collections.singletonMap("sessionOptions", options))
      val session = hiddenField(classOf[OrtSymbolBlock], "session").get(model.getBlock)
      (model, session.asInstanceOf[OrtSession])
    } catch {
      case NonFatal(e) =>
        model.close()
        if (!e.isInstanceOf[MalformedModelException]) throw e
        val why = e.getCause.getMessage
        val hint =
          if (why.matches("(?s).*(IR version|opset).*"))
            " `sparkdeep convert` writes an older form."
          else ""
        throw new ModelException(s"$name could not be loaded: $why$hint", e)
    } finally options.close()
  }
}
