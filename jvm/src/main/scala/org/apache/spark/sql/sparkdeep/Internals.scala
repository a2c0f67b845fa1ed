package org.apache.spark.sql.sparkdeep

import org.apache.spark.SparkContext
import org.apache.spark.rdd.InputFileBlockHolder

/** What sparkdeep needs of Spark that is visible only from inside Spark's package. */
object Internals {
  def activeContext: Option[SparkContext] = SparkContext.getActive.filterNot(_.isStopped)

  /** Notes what `input_file_name()` and its kin give now; the result makes them give it again. */
  def markInputFile(): () => Unit = {
    val path = InputFileBlockHolder.getInputFilePath
    val (start, length) = (InputFileBlockHolder.getStartOffset, InputFileBlockHolder.getLength)
    () =>
      if (start < 0) InputFileBlockHolder.unset()
      else InputFileBlockHolder.set(path.toString, start, length)
  }
}
