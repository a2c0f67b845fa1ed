package sparkdeep.catalyst

import org.apache.spark.SPARK_VERSION
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.{Expression, PythonUDF, ToPrettyString}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.catalyst.util.CaseInsensitiveMap
import org.apache.spark.sql.execution.datasources.{InsertIntoHadoopFsRelationCommand, WriteFiles}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.types._

import sparkdeep.execution.{ImageStruct, ReadFunction}

/**
 * Parts of Spark hold a fixed number of rows, which exhausts the heap when a row has a photo in it.
 * This rule adjusts those parts, and only in plans that read files or carry image structs.
 */
private[catalyst] object LargeValues extends Rule[LogicalPlan] {
  private val RowGroupBytes = 32L << 20
  private val ParquetFileBytes = 128L << 20

  // How much larger than its file a decoded photo is: usually, and if it was strongly compressed.
  private val UsualGrowth = 16L
  private val HighGrowth = 64L

  def apply(plan: LogicalPlan): LogicalPlan =
    if (!plan.exists(carriesPhotos)) plan
    else
      plan
        .transformDown {
          case write: InsertIntoHadoopFsRelationCommand
              if write.fileFormat.isInstanceOf[ParquetFileFormat] =>
            withParquetDefaults(write)
          case coalesce @ Repartition(_, false, child)
              if rowByRow(child).exists(_.isInstanceOf[BaseEvalPython]) =>
            coalesceFirst(coalesce, rowByRow(child))
        }
        .transformUp {
          case udf: BaseEvalPython if udf.resultAttrs.exists(isImage) =>
            udf.mapChildren(gated(_, UsualGrowth))
          case node @ (_: BaseEvalPython | _: WriteFiles) => node.mapChildren(gated(_, 1))
        }
        .transformAllExpressions {
          case text: ToPrettyString if hasBinary(text.child.dataType) =>
            ShortPrettyString(text.child, text.timeZoneId)
        }

  private def gated(plan: LogicalPlan, growth: Long): LogicalPlan =
    if (plan.isInstanceOf[HeapGate] || !plan.output.exists(c => hasBinary(c.dataType))) plan
    else HeapGate(growth, plan)

  def carriesPhotos(node: LogicalPlan): Boolean =
    reads(node).nonEmpty || node.output.exists(isImage) || node.expressions.exists(_.exists {
      case udf: PythonUDF => udf.name.endsWith("read_file")
      case _              => false
    })

  private def reads(node: LogicalPlan): Seq[ReadFunction] = node match {
    case Batched(read: ReadFunction, _, _, _, _) => Seq(read)
    case _ => node.expressions.flatMap(_.collect { case ModelCall(read: ReadFunction, _) => read })
  }

  private def isImage(column: Expression): Boolean = column.dataType match {
    case struct: StructType =>
      struct.map(_.name) == ImageStruct.Type.map(_.name)
    case _ => false
  }

  private def hasBinary(dataType: DataType): Boolean = binaryColumns("", dataType).nonEmpty

  /** The names that Parquet gives to the binary values in a column called `name`. */
  private def binaryColumns(name: String, dataType: DataType): Seq[String] = dataType match {
    case BinaryType         => Seq(name)
    case struct: StructType => struct.flatMap(f => binaryColumns(s"$name.${f.name}", f.dataType))
    case array: ArrayType   => binaryColumns(s"$name.list.element", array.elementType)
    case map: MapType       => binaryColumns(s"$name.key_value.value", map.valueType)
    case _                  => Nil
  }

  /**
   * By default Parquet's writer takes 100 rows before it first looks at their size, and keeps copies
   * of each page's least and greatest value until the file is closed. The user's own settings stay.
   */
  private def withParquetDefaults(write: InsertIntoHadoopFsRelationCommand): LogicalPlan = {
    val binary = write.outputColumns.flatMap(c => binaryColumns(c.name, c.dataType))
    val perColumn = for {
      column <- binary
      setting <- Seq("parquet.enable.dictionary", "parquet.column.statistics.enabled")
    } yield s"$setting#$column" -> "false"
    val defaults = perColumn ++ Seq(
      "parquet.page.size.row.check.min" -> "1",
      // Small photos first would put the next look thousands of rows away.
      "parquet.page.size.row.check.max" -> "1",
      "parquet.block.size" -> RowGroupBytes.toString
    )
    lazy val own = SparkSession.active.sessionState.newHadoopConfWithOptions(write.options)
    if (binary.isEmpty) write
    else {
      val unset = defaults.filter { case (key, _) =>
        Seq(key, key.takeWhile(_ != '#')).forall(own.get(_) == null)
      }
      val added = unset ++ rowsPerFile(write).map("maxRecordsPerFile" -> _.toString)
      write.copy(options = write.options match {
        case options: CaseInsensitiveMap[String @unchecked] => options.originalMap ++ added
        case options                                        => options ++ added
      })
    }
  }

  /**
   * Spark 3's Parquet always keeps those least and greatest values, so there each file must be
   * small. The size of a row is estimated from the files that `readImages` listed.
   */
  private def rowsPerFile(write: InsertIntoHadoopFsRelationCommand): Option[Long] = {
    val isSet = CaseInsensitiveMap(write.options).contains("maxRecordsPerFile") ||
      conf.maxRecordsPerFile > 0
    val sizes = write.flatMap(reads).map(_.meanBytes)
    val growth = if (write.outputColumns.exists(isImage)) HighGrowth else 1
    if (isSet || !SPARK_VERSION.startsWith("3.") || !sizes.exists(_ > 0)) None
    else Some((ParquetFileBytes / (sizes.max * growth)).max(1))
  }

  /** The operators at the top of `plan` whose results do not depend on how rows are partitioned. */
  private def rowByRow(plan: LogicalPlan): List[LogicalPlan] = plan match {
    case _: Project | _: Filter | _: Generate | _: Batched | _: BaseEvalPython | _: HeapGate
        if plan.expressions.forall(_.deterministic) =>
      plan :: rowByRow(plan.children.head)
    case _ => Nil
  }

  /**
   * Spark keeps the buffers of a Python UDF until the task ends, once for each partition that the task
   * reads. With the partitions joined before the UDF, there is one set of buffers.
   */
  private def coalesceFirst(coalesce: LogicalPlan, operators: List[LogicalPlan]): LogicalPlan =
    operators.foldRight(coalesce.withNewChildren(operators.last.children)) { (operator, child) =>
      operator.withNewChildren(Seq(child))
    }
}
