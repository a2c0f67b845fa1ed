package org.apache.spark.sql.sparkdeep

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.logical.ArrowEvalPython
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.python.ArrowEvalPythonExec
import org.apache.spark.sql.internal.SQLConf

/**
 * Plans a Python UDF whose Arrow batches end at `maxBytes`, on Spark 4.
 *
 * A task builds its operators' iterators from the bottom up, and Spark's operator reads its limit from
 * the task's properties as it is built. So the limit is lowered just below it, and put back just above.
 * That also gives it rows, where Spark 4.1 would hand it a scan's whole batches.
 */
object BoundedArrowUdf {
  def apply(udf: ArrowEvalPython, child: SparkPlan, maxBytes: Int): SparkPlan = {
    val ofSession = SQLConf.get.arrowMaxBytesPerBatch
    val below = ArrowBatchLimitExec(ofSession.min(maxBytes.toLong), child)
    ArrowBatchLimitExec(
      ofSession,
      ArrowEvalPythonExec(udf.udfs, udf.resultAttrs, below, udf.evalType)
    )
  }
}

private final case class ArrowBatchLimitExec(bytes: Long, child: SparkPlan) extends UnaryExecNode {
  def output: Seq[Attribute] = child.output
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)

  protected def doExecute(): RDD[InternalRow] = {
    val (key, value) = (SQLConf.ARROW_EXECUTION_MAX_BYTES_PER_BATCH.key, bytes.toString)
    child.execute().mapPartitionsInternal { rows =>
      TaskContext.get().getLocalProperties.setProperty(key, value)
      rows
    }
  }
}
