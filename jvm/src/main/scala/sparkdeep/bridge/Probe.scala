package sparkdeep.bridge

import scala.util.control.NonFatal

import org.apache.commons.lang3.exception.ExceptionUtils
import org.apache.hc.client5.http.impl.classic.HttpClients
import org.apache.spark.{SparkException, TaskContext}
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.col
import org.apache.spark.sql.types.{DataType, StringType}

import sparkdeep.BackendException
import sparkdeep.catalyst.{Batching, Expressions}
import sparkdeep.decoders.SparkValues
import sparkdeep.execution.{ModelWorker, RowFunction, Worker}
import sparkdeep.runtime.{BatchStats, Engines, StringTensors}
import sparkdeep.runtime.image.Decoder

/** Finds out whether the JVM backend works on this Spark, before a user's job depends on it. */
private[bridge] object Probe {

  /**
   * Plans a tiny query, and loads the native `libraries` here. With `onExecutor` it runs the
   * query instead, so that an executor loads them, and tries the GPU that `device` would give it.
   */
  def apply(
      spark: SparkSession,
      libraries: Seq[String],
      device: String,
      onExecutor: Boolean
  ): Unit = {
    def fail(fault: String): Unit = throw new BackendException(fault)
    val probe = LoadLibraries(libraries, device)
    // The driver of such a job only looks at its graph.
    val here = if (onExecutor) LoadLibraries(libraries.filter(_ == "engine"), "cpu") else probe
    here.fault(None).foreach(fail)
    val faults = orUnfit(spark) {
      val rows = spark.range(0, 1, 1, 1).select(Expressions.call(probe, col("id")).as("fault"))
      val query = rows.where(col("fault").isNotNull).limit(1)
      query.queryExecution.executedPlan
      if (onExecutor) query.collect().map(_.getString(0)).toList else Nil
    }
    faults.foreach(fault => fail(s"On an executor: $fault"))
  }

  /** Rules that fail here would fail the user's other queries too, so they are taken out. */
  private def orUnfit[A](spark: SparkSession)(query: => A): A =
    try query
    catch {
      case e: SparkException if e.getMessage.contains("cancelled") => throw e // That tells nothing.
      case e @ (NonFatal(_) | _: LinkageError)                     =>
        Batching.uninstall(spark)
        val cause = ExceptionUtils.getRootCauseMessage(e).takeWhile(_ != '\n')
        throw new BackendException(
          s"sparkdeep's jars do not work on this build of Spark: $cause",
          e
        )
    }
}

/** Gives for any row why the `libraries` cannot load where it runs, or a null. */
private final case class LoadLibraries(libraries: Seq[String], device: String) extends RowFunction {
  type Input = AnyRef

  def name: String = "probe"
  def dataType: DataType = StringType
  def refusal(types: Seq[DataType]): Option[String] = None
  def reader(types: Seq[DataType]): Array[Any] => AnyRef = identity
  def fromExternal(value: Any): AnyRef = ""
  def bytes(input: AnyRef): Long = 0

  def open(task: Option[TaskContext]): Worker[AnyRef] = {
    val found = fault(task).map(SparkValues.string).orNull
    (inputs: IndexedSeq[AnyRef], _: BatchStats) => inputs.map(_ => found)
  }

  def fault(task: Option[TaskContext]): Option[String] =
    try {
      libraries.foreach {
        case "engine"     => Engines.onnx
        case "tokenizers" => Engines.tokenizers()
        case "http"       => classOf[HttpClients].getMethods
        case "strings"    => StringTensors.loadLibrary()
        case "images"     => Engines.native("The JDK's image readers")(Decoder.loadLibraries())
      }
      ModelWorker.gpu(device, task).foreach(Engines.checkGpu)
      None
    } catch {
      case e: BackendException => Some(e.getMessage)
      case e: LinkageError     => Some(s"sparkdeep's libraries are not on the classpath: $e")
    }
}
