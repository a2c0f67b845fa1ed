package sparkdeep.catalyst

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.{
  ArrowEvalPython,
  LogicalPlan,
  Project,
  UnaryNode
}
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan, SparkStrategy}
import org.apache.spark.sql.sparkdeep.BoundedArrowUdf

import sparkdeep.execution.{ReadFunction, RowFunction}

/** Adds sparkdeep's rules to a session, and plans the batching operator. */
private[sparkdeep] object Batching extends SparkStrategy {

  /** On Connect, an earlier class loader may have left its own copies of them. These replace those. */
  def install(spark: SparkSession): Unit = synchronized {
    def including[A <: AnyRef](present: Seq[A], own: A*): Seq[A] =
      if (own.forall(present.contains)) present
      else present.filterNot(hook => own.exists(_.getClass.getName == hook.getClass.getName)) ++ own
    val hooks = spark.experimental
    hooks.extraStrategies = including(hooks.extraStrategies, this)
    hooks.extraOptimizations =
      including(hooks.extraOptimizations, LiftCalls, HideNotices, LargeValues)
  }

  def uninstall(spark: SparkSession): Unit = synchronized {
    def isOthers(hook: AnyRef): Boolean = !hook.getClass.getName.startsWith("sparkdeep.")
    val hooks = spark.experimental
    hooks.extraStrategies = hooks.extraStrategies.filter(isOthers)
    hooks.extraOptimizations = hooks.extraOptimizations.filter(isOthers)
  }

  def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    // A projection that only passes the result on would copy every row once more, into its own
    // buffer. So its other columns are computed under the operator.
    case Project(columns :+ last, node: Batched)
        if isResult(last, node) && columns.forall(mayGoUnder(node)) =>
      val computed = columns.filterNot(_.isInstanceOf[Attribute])
      val child =
        if (computed.isEmpty) node.child else Project(node.child.output ++ computed, node.child)
      Seq(exec(node.copy(result = last.toAttribute, child = child), columns.map(_.toAttribute)))
    // Rows wait in the operator, so it keeps only the columns that the projection above it uses.
    case project @ Project(columns, node: Batched) =>
      Seq(ProjectExec(columns, exec(node, node.child.output.filter(project.references.contains))))
    case node: Batched           => Seq(exec(node, node.child.output))
    case HeapGate(growth, child) => Seq(HeapGateExec(growth, planLater(child)))
    case udf: ArrowEvalPython if udf.udfs.exists(PythonCall.isMarked) =>
      Seq(BoundedArrowUdf(udf, planLater(udf.child), PythonCall.MaxBatchBytes))
    case _ => Nil
  }

  private def isResult(column: Expression, node: Batched): Boolean = column match {
    case Alias(named: Attribute, _) => named.exprId == node.result.exprId
    case named: Attribute           => named.exprId == node.result.exprId
    case _                          => false
  }

  private def mayGoUnder(node: Batched)(column: Expression): Boolean =
    !column.references.contains(node.result) &&
      (column.isInstanceOf[Attribute] || node.function.isInstanceOf[ReadFunction] && Harmless(
        column
      ))

  private def exec(node: Batched, kept: Seq[Attribute]): SparkPlan =
    SparkDeepExec(
      node.function,
      node.inputs,
      node.result,
      kept,
      node.tracksFile,
      planLater(node.child)
    )
}

/** Adds the column `result`. With `tracksFile`, `input_file_name()` or its kin is called above it. */
private[catalyst] final case class Batched(
    function: RowFunction,
    inputs: Seq[Expression],
    result: Attribute,
    tracksFile: Boolean,
    child: LogicalPlan
) extends UnaryNode {
  def output: Seq[Attribute] = child.output :+ result
  override def producedAttributes: AttributeSet = AttributeSet(result)
  override def maxRows: Option[Long] = child.maxRows
  override def simpleString(maxFields: Int): String =
    s"SparkDeep ${function.name}(${inputs.mkString(", ")}) AS $result"
  protected def withNewChildInternal(newChild: LogicalPlan): LogicalPlan = copy(child = newChild)
}
