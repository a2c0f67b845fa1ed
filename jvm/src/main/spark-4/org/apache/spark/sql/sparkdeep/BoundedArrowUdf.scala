package org.apache.spark.sql.sparkdeep

import org.apache.spark.{Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.logical.ArrowEvalPython
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.python.ArrowEvalPythonExec
import org.apache.spark.sql.internal.{ReadOnlySQLConf, SQLConf}

/**
 * Plans a Python UDF whose Arrow batches end at `maxBytes`, on Spark 4.
 *
 * Spark's operator reads its limit from the thread's settings while a task builds its iterator. So the
 * limit is lowered around that operator, and is the session's again around its child. The task's
 * properties are no place for it: in local mode all tasks of a stage share them.
 * This also gives the operator rows, where Spark 4.1 would hand it a scan's whole batches.
 */
object BoundedArrowUdf {
  def apply(udf: ArrowEvalPython, child: SparkPlan, maxBytes: Int): SparkPlan = {
    val ofSession = SQLConf.get.arrowMaxBytesPerBatch
    val below = ArrowBatchLimitExec(ofSession, child)
    ArrowBatchLimitExec(
      ofSession.min(maxBytes.toLong),
      ArrowEvalPythonExec(udf.udfs, udf.resultAttrs, below, udf.evalType)
    )
  }
}

private final case class ArrowBatchLimitExec(bytes: Long, child: SparkPlan) extends UnaryExecNode {
  def output: Seq[Attribute] = child.output
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)

  protected def doExecute(): RDD[InternalRow] = new ArrowBatchLimitRdd(bytes, child.execute())
}

private final class ArrowBatchLimitRdd(bytes: Long, rows: RDD[InternalRow])
    extends RDD[InternalRow](rows) {
  protected def getPartitions: Array[Partition] = firstParent[InternalRow].partitions

  def compute(partition: Partition, task: TaskContext): Iterator[InternalRow] = {
    val settings = new ReadOnlySQLConf(task) { override def arrowMaxBytesPerBatch: Long = bytes }
    SQLConf.withExistingConf(settings)(firstParent[InternalRow].iterator(partition, task))
  }
}
