package org.apache.spark.sql.sparkdeep

import java.nio.file.{Path, Paths}

import org.apache.spark.{JobArtifactSet, SparkContext, SparkFiles}
import org.apache.spark.rdd.InputFileBlockHolder

/** What sparkdeep needs of Spark that is visible only from inside Spark's package. */
object Internals {
  def activeContext: Option[SparkContext] = SparkContext.getActive.filterNot(_.isStopped)

  /** On the driver, the folder of the files that the calling Connect session has added. */
  def addedFiles: Path = {
    val session = JobArtifactSet.getCurrentJobArtifactState.fold("")(_.uuid)
    Paths.get(SparkFiles.getRootDirectory(), session).toAbsolutePath.normalize
  }

  /** Notes what `input_file_name()` and its kin give now; the result makes them give it again. */
  def markInputFile(): () => Unit = {
    val path = InputFileBlockHolder.getInputFilePath
    val (start, length) = (InputFileBlockHolder.getStartOffset, InputFileBlockHolder.getLength)
    () =>
      if (start < 0) InputFileBlockHolder.unset()
      else InputFileBlockHolder.set(path.toString, start, length)
  }
}
