package sparkdeep.bridge

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.hadoop.fs.Path
import org.apache.spark.sql.SparkSession

import sparkdeep.models.{Disk, StoredModel}

/**
 * A file or folder on one of the server's file systems, for a Connect client that saves or loads a stage
 * or a model. It writes nothing but the files of a saved stage.
 */
private[bridge] final class ServerFile(
    spark: SparkSession,
    uri: String,
    models: String => StoredModel
) {
  private val files = new Path(uri).getFileSystem(spark.sessionState.newHadoopConf())
  private val path = files.makeQualified(new Path(uri))

  def answer(method: String, arguments: List[String]): Any = (method, arguments) match {
    case ("name", Nil)                 => path.toString
    case ("size", Nil)                 => size
    case ("list", Nil)                 => files.listStatus(path).map(_.getPath.getName)
    case ("read", List(start, length)) => read(start.toLong, length.toInt)
    case ("writeRecord", List(text))   => writeRecord(text)
    case ("writeModel", List(id))      => writeModel(models(id))
    case _ => throw new IllegalArgumentException(s"A file has no method $method.")
  }

  /** Null if there is nothing here, and -1 for a folder. */
  private def size: Any =
    if (!files.exists(path)) null
    else Some(files.getFileStatus(path)).filter(_.isFile).fold(-1L)(_.getLen)

  private def read(start: Long, length: Int): Array[Byte] = {
    val stream = files.open(path)
    try { stream.seek(start); stream.readNBytes(length) }
    finally stream.close()
  }

  private def writeRecord(text: String): Unit = {
    require(path.toString.matches("(?s).*/metadata/part-[^/]*"), s"$uri is not a stage's record.")
    val stream = files.create(path, true)
    try stream.write(text.getBytes(UTF_8))
    finally stream.close()
  }

  private def writeModel(model: StoredModel): Unit = {
    require(path.getName == "model" && !files.exists(path), s"$uri is not a new model folder.")
    for (file <- Disk.names(model.folder))
      files.copyFromLocalFile(
        new Path(model.folder.resolve(file).toUri),
        new Path(path, s"./$file")
      )
  }
}
