package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType

import sparkdeep.runtime.Tally
import sparkdeep.runtime.image.Image

/**
 * A function of an image that is worth batching. Implementations are case classes: Spark takes
 * equal functions of equal inputs for one, and runs it once.
 */
private[sparkdeep] trait ImageFunction extends Serializable {
  def name: String
  def dataType: DataType

  /** The heap that the result will take, where that is too much to ignore. */
  def resultBytes(image: Image): Long = 0

  /** Prepares to run, on the thread of `task`. */
  def open(task: Option[TaskContext]): Worker
}

/** An `ImageFunction` that is ready to run. */
private[sparkdeep] trait Worker extends AutoCloseable {
  def batchSize: Int = 1

  /** Spark's internal value for each image. Safe on any thread, and during or after `close`. */
  def run(images: Seq[Image], tally: Tally): Seq[Any]

  def close(): Unit = ()
}
