package sparkdeep.execution.catalyst

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Project, UnaryNode}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan, SparkStrategy, UnaryExecNode}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.sparkdeep.Internals

import sparkdeep.execution.{Batches, ImageFunction, Item}
import sparkdeep.runtime.Tally

/** Plans the batching operator. */
private[catalyst] object Batching extends SparkStrategy {

  def install(spark: SparkSession): Unit = synchronized {
    val hooks = spark.experimental
    if (!hooks.extraStrategies.contains(this)) hooks.extraStrategies :+= this
    if (!hooks.extraOptimizations.contains(LiftCalls)) hooks.extraOptimizations :+= LiftCalls
  }

  def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    // Rows wait in the operator, so it should not hold an image that nothing above it wants.
    case project @ Project(columns, node: Batched) =>
      Seq(ProjectExec(columns, exec(node, node.child.output.filter(project.references.contains))))
    case node: Batched => Seq(exec(node, node.child.output))
    case _             => Nil
  }

  private def exec(node: Batched, kept: Seq[Attribute]): SparkPlan =
    SparkDeepExec(
      node.function,
      node.input,
      node.result,
      kept,
      node.tracksFile,
      planLater(node.child)
    )
}

/** Adds the column `result`. With `tracksFile`, the plan also calls `input_file_name()` or its kin. */
private[catalyst] final case class Batched(
    function: ImageFunction,
    input: Expression,
    result: Attribute,
    tracksFile: Boolean,
    child: LogicalPlan
) extends UnaryNode {
  def output: Seq[Attribute] = child.output :+ result
  override def producedAttributes: AttributeSet = AttributeSet(result)
  override def maxRows: Option[Long] = child.maxRows
  override def simpleString(maxFields: Int): String =
    s"SparkDeep ${function.name}($input) AS $result"
  protected def withNewChildInternal(newChild: LogicalPlan): LogicalPlan = copy(child = newChild)
}

/** `mapPartitions` over Spark's internal rows: gives the `kept` columns, and `result`. */
private[catalyst] final case class SparkDeepExec(
    function: ImageFunction,
    input: Expression,
    result: Attribute,
    kept: Seq[Attribute],
    tracksFile: Boolean,
    child: SparkPlan
) extends UnaryExecNode {
  def output: Seq[Attribute] = kept :+ result
  override def producedAttributes: AttributeSet = AttributeSet(result)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override def simpleString(maxFields: Int): String =
    s"$nodeName ${function.name}($input) AS $result"
  protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)

  override lazy val metrics: Map[String, SQLMetric] = Map(
    "images" -> SQLMetrics.createMetric(sparkContext, "images"),
    "failures" -> SQLMetrics.createMetric(sparkContext, "unreadable images"),
    "decodeTime" -> SQLMetrics.createNanoTimingMetric(sparkContext, "decode time"),
    "modelTime" -> SQLMetrics.createNanoTimingMetric(sparkContext, "model time")
  )

  protected def doExecute(): RDD[InternalRow] = {
    val counters = metrics
    def report(images: Int, tally: Tally): Unit = {
      counters("images") += images.toLong
      counters("failures") += tally.failures.size.toLong
      counters("decodeTime") += tally.decodeNanos
      counters("modelTime") += tally.modelNanos
    }
    val columns = child.output
    child.execute().mapPartitionsWithIndex { (partition, rows) =>
      val argument = MutableProjection.create(Seq(input), columns)
      argument.initialize(partition)
      val keep = UnsafeProjection.create(kept, columns)
      val read = Values.imageReader(input.dataType).get
      def markFile(): () => Unit = if (tracksFile) Internals.markInputFile() else () => ()

      // The scan runs ahead of the output, so each has its own idea of the current file.
      var returnToScan = markFile()
      val items = rows.map { row =>
        val value = argument(row).get(0, input.dataType)
        val copy = keep(row).copy()
        val image = if (value == null) null else read(value)
        new Item((copy, markFile()), image, copy.getSizeInBytes.toLong)
      }
      val results = new Batches(function, items, report)
      val joined = new JoinedRow
      val project = UnsafeProjection.create(output, output)

      new Iterator[InternalRow] {
        def hasNext: Boolean = {
          returnToScan()
          try results.hasNext
          finally returnToScan = markFile()
        }

        def next(): InternalRow = {
          hasNext
          val ((row, returnToRow), value) = results.next()
          returnToRow()
          project(joined(row, InternalRow(value)))
        }
      }
    }
  }
}
