package org.apache.spark.sql.sparkdeep

import org.apache.spark.{JobArtifactSet, TaskContext}
import org.apache.spark.api.python.ChainedPythonFunctions
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, PythonUDF, UnsafeProjection}
import org.apache.spark.sql.catalyst.plans.logical.ArrowEvalPython
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.python.{ArrowPythonRunner, EvalPythonExec, PythonSQLMetrics}
import org.apache.spark.sql.types.StructType

/** Plans a Python UDF whose Arrow batches end at `maxBytes`, on Spark 3.5, which counts only rows. */
object BoundedArrowUdf {
  def apply(udf: ArrowEvalPython, child: SparkPlan, maxBytes: Int): SparkPlan =
    BoundedArrowEvalPythonExec(udf.udfs, udf.resultAttrs, child, udf.evalType, maxBytes)
}

private final case class BoundedArrowEvalPythonExec(
    udfs: Seq[PythonUDF],
    resultAttrs: Seq[Attribute],
    child: SparkPlan,
    evalType: Int,
    maxBytes: Int
) extends EvalPythonExec
    with PythonSQLMetrics {
  private val maxRows = Some(conf.arrowMaxRecordsPerBatch).filter(_ > 0).getOrElse(Int.MaxValue)
  private val timeZone = conf.sessionLocalTimeZone
  private val workerConf = ArrowPythonRunner.getPythonRunnerConfMap(conf)
  private val artifacts = JobArtifactSet.getCurrentJobArtifactState.map(_.uuid)

  protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)

  protected def evaluate(
      functions: Seq[ChainedPythonFunctions],
      argumentOffsets: Array[Array[Int]],
      arguments: Iterator[InternalRow],
      schema: StructType,
      task: TaskContext
  ): Iterator[InternalRow] = {
    val project = UnsafeProjection.create(schema)
    val measured = arguments.map(row => project.apply(row))
    val batches = new Iterator[Iterator[InternalRow]] {
      def hasNext: Boolean = measured.hasNext
      def next(): Iterator[InternalRow] = new Iterator[InternalRow] {
        private var (rows, bytes) = (0, 0L)
        def hasNext: Boolean = rows < maxRows && bytes < maxBytes && measured.hasNext
        def next(): InternalRow = {
          val row = measured.next()
          rows += 1
          bytes += row.getSizeInBytes
          row
        }
      }
    }
    val runner = new ArrowPythonRunner(
      functions,
      evalType,
      argumentOffsets,
      schema,
      timeZone,
      largeVarTypes = false,
      workerConf,
      pythonMetrics,
      artifacts
    )
    runner.compute(batches, task.partitionId(), task).flatMap { results =>
      Iterator.tabulate(results.numRows)(results.getRow)
    }
  }
}
