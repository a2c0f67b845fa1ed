package sparkdeep.catalyst

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{ColumnarToRowExec, InputAdapter, SparkPlan}
import org.apache.spark.sql.execution.{UnaryExecNode, WholeStageCodegenExec}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.sparkdeep.Internals
import org.apache.spark.sql.types.{DoubleType, FloatType}

import sparkdeep.decoders.SparkValues
import sparkdeep.execution.{Item, ReadFunction, RowFunction}
import sparkdeep.runtime.BatchStats

/** Runs `function` on batches of the child's rows, and gives the `kept` columns and `result`. */
private[catalyst] final case class SparkDeepExec(
    function: RowFunction,
    inputs: Seq[Expression],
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
    s"$nodeName ${function.name}(${inputs.mkString(", ")}) AS $result"
  protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)

  override lazy val metrics: Map[String, SQLMetric] = Map(
    "rows" -> SQLMetrics.createMetric(sparkContext, "rows"),
    "failures" -> SQLMetrics.createMetric(sparkContext, "unreadable rows"),
    "truncated" -> SQLMetrics.createMetric(sparkContext, "truncated rows"),
    "decodeTime" -> SQLMetrics.createNanoTimingMetric(sparkContext, "decode time"),
    "modelTime" -> SQLMetrics.createNanoTimingMetric(sparkContext, "model time")
  )

  /** The child, if it reads files. Their bytes are then shared with it, where Spark would copy them. */
  private def reading: Option[SparkDeepExec] = child match {
    case below: SparkDeepExec
        if below.function.isInstanceOf[ReadFunction] && below.reading.isEmpty =>
      Some(below)
    case _ => None
  }

  /** Straight over a columnar scan, rows are read in place, without Spark's copy of each. */
  private def source: RDD[InternalRow] = child match {
    case WholeStageCodegenExec(ColumnarToRowExec(InputAdapter(scan))) =>
      scan.executeColumnar().flatMap(batch => Iterator.tabulate(batch.numRows)(batch.getRow))
    case _ => reading.fold(child.execute())(_.joinedRows(_ => identity))
  }

  /** A row's arguments, valid until the next row's; null if one is a null that the function does not take. */
  private def argumentsOf(columns: Seq[Attribute], partition: Int): InternalRow => Array[Any] = {
    val (project, fields) =
      if (inputs.forall(_.isInstanceOf[Attribute]))
        (identity[InternalRow] _, BindReferences.bindReferences(inputs, columns))
      else {
        val projection = MutableProjection.create(inputs, columns)
        projection.initialize(partition)
        (projection, inputs.indices.map(i => BoundReference(i, inputs(i).dataType, true)))
      }
    val (getters, values) = (fields.map(getter).toArray, new Array[Any](inputs.size))
    val takesNulls = function.takesNulls
    row => {
      val projected = project(row)
      var i = 0
      while (
        i < values.length && {
          values(i) = getters(i)(projected); takesNulls || values(i) != null
        }
      )
        i += 1
      if (i == values.length) values else null
    }
  }

  /** Spark's own way to read a field is generic, and takes a third of a job on a table of numbers. */
  private def getter(field: Expression): InternalRow => Any = field match {
    case BoundReference(i, FloatType, _)  => row => if (row.isNullAt(i)) null else row.getFloat(i)
    case BoundReference(i, DoubleType, _) => row => if (row.isNullAt(i)) null else row.getDouble(i)
    case _                                => field.eval(_)
  }

  protected def doExecute(): RDD[InternalRow] = joinedRows { columns =>
    val writer = new RowWriter(output, columns)
    writer(_)
  }

  /** Each row beside its result. `writer` is given the columns of such a pair, and makes it a row. */
  private def joinedRows(writer: Seq[Attribute] => InternalRow => InternalRow): RDD[InternalRow] = {
    val counters = metrics
    def report(rows: Int, stats: BatchStats): Unit = {
      counters("rows") += rows.toLong
      counters("failures") += stats.failures.size.toLong
      counters("truncated") += stats.truncated.toLong
      counters("decodeTime") += stats.decodeNanos
      counters("modelTime") += stats.modelNanos
    }
    val below = child.output
    val (shared, copied) =
      kept.partition(column => reading.exists(_.result.exprId == column.exprId))
    source.mapPartitionsWithIndex { (partition, rows) =>
      val arguments = argumentsOf(below, partition)
      val keep = new RowWriter(copied, below)
      val read = function.reader(inputs.map(_.dataType))
      def markFile(): () => Unit = if (tracksFile) Internals.markInputFile() else () => ()

      val items = rows.map { row =>
        val (copy, values) = (keep.copyOf(row), arguments(row))
        val input = if (values == null) null else read(values)
        val bytes = copy.getSizeInBytes + (if (input == null) 0 else function.bytes(input))
        if (shared.isEmpty) new Item((copy: InternalRow, markFile()), input, bytes)
        else {
          val file = row.get(below.size - 1, below.last.dataType)
          val key: InternalRow = new JoinedRow(copy, InternalRow(file))
          new Item((key, markFile()), input, bytes + SparkValues.bytes(file))
        }
      }
      val results = function.inBatches(items, report)
      val write = writer(copied ++ shared.take(1) :+ result)

      // The scan may be in a later file than the row that is given out. So the file that
      // `input_file_name()` reports is switched to the row's, and back before the scan goes on.
      var returnToScan: () => Unit = () => ()
      new Iterator[InternalRow] {
        def hasNext: Boolean = {
          returnToScan()
          try results.hasNext
          finally returnToScan = markFile()
        }

        def next(): InternalRow = {
          if (tracksFile) hasNext
          val ((row, returnToRow), value) = results.next()
          returnToRow()
          write(new JoinedRow(row, new GenericInternalRow(Array[Any](value))))
        }
      }
    }
  }
}
