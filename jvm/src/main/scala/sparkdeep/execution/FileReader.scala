package sparkdeep.execution

import java.io.{File, FileNotFoundException}
import java.net.URI
import java.nio.file.{Files, NoSuchFileException}

import scala.util.Try

import org.apache.hadoop.fs.Path
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.SparkSession
import org.apache.spark.util.SerializableConfiguration

/** Reads whole files on executors, with the session's Hadoop settings. */
private[sparkdeep] final case class FileReader(
    options: Map[String, String],
    missingIsNull: Boolean
)(
    conf: Broadcast[SerializableConfiguration]
) {

  /** A path is taken literally, and only if that finds nothing as a percent-encoded URI. */
  def read(path: String): Array[Byte] = {
    def asUri: Option[Path] =
      Try(new URI(path)).toOption.filter(_.isAbsolute && path.contains('%')).map(new Path(_))
    val data = if (path.isEmpty) None else bytes(new Path(path)).orElse(asUri.flatMap(bytes))
    if (data.isEmpty && !missingIsNull)
      throw new FileNotFoundException(
        s"$path was listed, but this executor cannot find it. Keep photos where every executor " +
          "can read them. If files get deleted meanwhile, set the option ignoreMissingFiles."
      )
    data.orNull
  }

  private def bytes(path: Path): Option[Array[Byte]] = {
    val files = path.getFileSystem(conf.value.value)
    try
      // Hadoop's local reader calls an unreadable file missing, and fails on a colon in its name.
      if (files.getUri.getScheme == "file")
        Some(Files.readAllBytes(new File(files.makeQualified(path).toUri.getPath).toPath))
      else {
        val stream = files.open(path)
        try Some(stream.readAllBytes())
        finally stream.close()
      }
    catch { case _: FileNotFoundException | _: NoSuchFileException => None }
  }
}

private[sparkdeep] object FileReader {
  def of(spark: SparkSession, options: Map[String, String], missingIsNull: Boolean): FileReader = {
    val conf = new SerializableConfiguration(spark.sessionState.newHadoopConfWithOptions(options))
    FileReader(options, missingIsNull)(spark.sparkContext.broadcast(conf))
  }
}
