package sparkdeep.execution

import java.io.{FileNotFoundException, IOException}

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.TaskContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types._
import org.apache.spark.util.SerializableConfiguration

import sparkdeep.decoders.SparkValues
import sparkdeep.encoders.{ImageArgument, SoleArgument}
import sparkdeep.models.Constants
import sparkdeep.reading._
import sparkdeep.runtime.{BatchStats, UnreadFile}

/**
 * `read_file`, `try_read_file` and the `content` of listed files, with the session's Hadoop settings.
 * `meanBytes` is the mean size of the files, or 0 if that is not known. Spark removes the broadcast of
 * `conf` once no plan has this function.
 */
private[sparkdeep] final case class ReadFunction(
    failures: ReadFunction.Failures,
    options: Map[String, String],
    limit: SizeLimit,
    timeoutSeconds: Double,
    meanBytes: Long
)(conf: Broadcast[SerializableConfiguration])
    extends RowFunction
    with SoleArgument {
  import ReadFunction._

  type Input = Location

  def name: String = if (failures == GiveReasons) "try_read_file" else "read_file"
  def dataType: DataType =
    if (failures == GiveReasons)
      new StructType().add("content", BinaryType).add("error", StringType)
    else BinaryType

  override def pool: Pool = Pool.Reading
  def hadoopConf: Configuration = conf.value.value
  def bytes(file: Location): Long =
    if (file.bytes == null) 2L * file.path.length else file.bytes.length.toLong
  def fromExternal(value: Any): Location = Option(value).map(path => Location(s"$path")).orNull

  protected def expected: String = "A path is a string column"

  def readerOf(dataType: DataType): Option[Any => Location] = dataType match {
    case _: StringType | NullType => Some(path => Location(path.toString))
    case struct: StructType if struct.catalogString == ListedFileType.catalogString =>
      Some { value =>
        val row = value.asInstanceOf[InternalRow]
        val bytes = if (row.isNullAt(3)) null else row.getBinary(3)
        Location(row.getString(0), row.getLong(1), row.getString(2), bytes)
      }
    case struct: StructType if ImageArgument.isBytesOrPath(struct) =>
      val (bytes, path) = (struct.fieldIndex("bytes"), struct.fieldIndex("path"))
      Some { value =>
        val row = value.asInstanceOf[InternalRow]
        if (!row.isNullAt(bytes)) Location("", bytes = row.getBinary(bytes))
        else Location(if (row.isNullAt(path)) "" else row.getString(path))
      }
    case _ => None
  }

  def open(task: Option[TaskContext]): Worker[Location] = new Worker[Location] {
    private val reader = new FileReader(hadoopConf, limit, timeoutSeconds)

    // Hadoop finds a file system's classes through the thread, and only the task's has all jars.
    private val classes = Thread.currentThread.getContextClassLoader

    def run(files: IndexedSeq[Location], stats: BatchStats): Seq[Any] = files.map { file =>
      val (thread, own) = (Thread.currentThread, Thread.currentThread.getContextClassLoader)
      thread.setContextClassLoader(classes)
      try valueOf(reader.read(file, stats.room), stats)
      catch {
        case failure: IOException if failures == GiveReasons => failed(failure.getMessage, stats)
      } finally thread.setContextClassLoader(own)
    }
  }

  /** The name and content of an archive's members, for the running task. */
  def members(archive: String, isWanted: String => Boolean): Iterator[(String, Array[Byte])] =
    try {
      val members = Archives.stream(new Path(archive), hadoopConf, limit)(isWanted)
      TaskContext.get().addTaskCompletionListener[Unit](_ => members.close())
      members.map { case (member, content) =>
        member -> content.fold(notice(_, new BatchStats), identity)
      }
    } catch {
      case _: FileNotFoundException if failures == MissingIsNull => Iterator.empty
    }

  private def notice(reason: String, stats: BatchStats): Array[Byte] = {
    UnreadableLog(name, Seq(reason), stats)
    UnreadFile.notice(reason)
  }

  private def valueOf(content: Content, stats: BatchStats): Any = (content, failures) match {
    case (Content.Bytes(data), _) =>
      if (failures == GiveReasons) SparkValues.struct(data, null) else data
    case (Content.Missing(reason), GiveReasons)  => failed(reason, stats)
    case (Content.TooLarge(reason), GiveReasons) => failed(reason, stats)
    case (Content.TooLarge(reason), _)           => notice(reason, stats)
    case (Content.Missing(reason), MissingFails) =>
      throw new FileNotFoundException(
        s"$reason. It was listed, but this executor cannot find it. Keep files where every " +
          "executor can read them. If they get deleted meanwhile, set the option ignoreMissingFiles."
      )
    case (Content.Missing(_), _) => null
  }

  private def failed(reason: String, stats: BatchStats): Any = {
    stats.failures ::= reason
    SparkValues.struct(null, SparkValues.string(reason))
  }
}

private[sparkdeep] object ReadFunction {

  /** What a file that cannot be read does to its row. */
  sealed trait Failures extends Serializable
  case object MissingIsNull extends Failures
  case object MissingFails extends Failures
  case object GiveReasons extends Failures

  val DefaultTimeoutSeconds: Double = Constants("urls.timeout_seconds").toDouble

  /** A listing's rows, with the fields of `Location`. */
  val ListedFileType: StructType = new StructType()
    .add("path", StringType)
    .add("length", LongType)
    .add("etag", StringType)
    .add("bytes", BinaryType)

  def of(
      spark: SparkSession,
      failures: Failures,
      timeoutSeconds: Double = DefaultTimeoutSeconds,
      options: Map[String, String] = Map.empty,
      meanBytes: Long = 0
  ): ReadFunction = {
    require(
      timeoutSeconds > 0,
      s"timeout must be a number of seconds above 0, not $timeoutSeconds."
    )
    val context = spark.sparkContext
    val heap =
      if (context.isLocal) Runtime.getRuntime.maxMemory
      else context.getConf.getSizeAsMb("spark.executor.memory", "1g") << 20
    val conf = new SerializableConfiguration(spark.sessionState.newHadoopConfWithOptions(options))
    val maxBytes = (heap / Constants("files.in_heap")).min(Constants("files.max_bytes").toLong)
    ReadFunction(failures, options, SizeLimit(maxBytes.toInt), timeoutSeconds, meanBytes)(
      context.broadcast(conf)
    )
  }
}
