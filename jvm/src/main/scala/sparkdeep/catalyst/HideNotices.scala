package sparkdeep.catalyst

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.codegen.{CodegenContext, ExprCode}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.types.{BinaryType, DataType}

import sparkdeep.execution.ReadFunction
import sparkdeep.runtime.UnreadFile

/**
 * A read gives a notice for a file that it could not hold, from which sparkdeep's functions learn the
 * row's error. This rule makes that a null for everything else: other expressions, writers, and the
 * query's result. So a notice is never stored or hashed as the file.
 */
private[catalyst] object HideNotices extends Rule[LogicalPlan] {

  /** A plan, and its columns that may hold notices. */
  private type Traced = (LogicalPlan, AttributeSet)

  def apply(plan: LogicalPlan): LogicalPlan =
    if (plan.exists(LargeValues.carriesPhotos)) hiddenInOutput(traced(plan)) else plan

  private def traced(node: LogicalPlan): Traced = {
    val children = node.children.map(traced)
    val open = AttributeSet(children.flatMap(_._2.toSeq))
    node.withNewChildren(children.map(_._1)) match {
      case read @ Batched(_: ReadFunction, _, result, _, _) if result.dataType == BinaryType =>
        (read, open ++ AttributeSet(result))
      case call: Batched    => (call, open)
      case project: Project =>
        val kept = project.projectList.filter(isOneOf(open))
        val changed = project.mapExpressions(c => if (isOneOf(open)(c)) c else hiddenIn(open)(c))
        (changed, AttributeSet(kept.map(_.toAttribute)))
      case python: BaseEvalPython =>
        val reads = python.resultAttrs.zip(python.udfs).collect {
          case (result, udf) if udf.name == "read_file" && udf.dataType == BinaryType => result
        }
        (python.mapExpressions(hiddenIn(open)), open ++ AttributeSet(reads))
      case other if passesColumnsOn(other) =>
        (other.mapExpressions(hiddenIn(open)), open.intersect(other.outputSet))
      case other =>
        val closed = other.withNewChildren(children.map(hiddenInOutput))
        (closed.mapExpressions(hiddenIn(AttributeSet.empty)), AttributeSet.empty)
    }
  }

  /** Whether an operator looks at its children's columns only through its expressions. */
  private def passesColumnsOn(node: LogicalPlan): Boolean = node match {
    case _: Filter | _: Generate | _: Join | _: Window | _: Sample | _: CollectMetrics => true
    case _: RepartitionOperation                                                       => true
    case _ => staysOnTop(node)
  }

  /** Spark plans these in a special way if they come last. */
  private def staysOnTop(node: LogicalPlan): Boolean = node match {
    case _: GlobalLimit | _: LocalLimit | _: Offset | _: Tail | _: Sort | _: HeapGate => true
    case _                                                                            => false
  }

  private def isOneOf(open: AttributeSet)(column: Expression): Boolean = column match {
    case Alias(inner, _)  => isOneOf(open)(inner)
    case named: Attribute => open.contains(named)
    // The Python backend writes its results in this way, to keep them out of filters.
    case Coalesce(Seq(first, CaseWhen(Seq((_, again)), None))) =>
      first == again && isOneOf(open)(first)
    case _ => false
  }

  private def hiddenIn(open: AttributeSet)(expression: Expression): Expression = expression match {
    case _: WithoutNotice                                                => expression
    case named: Attribute if open.contains(named)                        => WithoutNotice(named)
    case ModelCall(read: ReadFunction, _) if read.dataType == BinaryType =>
      WithoutNotice(expression)
    case _: ModelCall                            => expression
    case udf: PythonUDF if PythonCall.isOwn(udf) => expression
    case _                                       => expression.mapChildren(hiddenIn(open))
  }

  /** Each column keeps its id, so that nothing above needs to change. */
  private def hiddenInOutput(traced: Traced): LogicalPlan = {
    val (plan, open) = traced
    def hidden(column: NamedExpression): NamedExpression =
      if (!open.contains(column.toAttribute)) column
      else {
        val value = column.collectFirst { case named: Attribute => WithoutNotice(named) }.get
        Alias(value, column.name)(column.exprId, column.qualifier, Some(column.metadata))
      }
    plan match {
      case _ if open.isEmpty       => plan
      case _ if staysOnTop(plan)   => plan.mapChildren(child => hiddenInOutput((child, open)))
      case Project(columns, child) => Project(columns.map(hidden), child)
      case _                       => Project(plan.output.map(hidden), plan)
    }
  }
}

/** A file's content, or null if it is a notice. */
private final case class WithoutNotice(child: Expression) extends UnaryExpression {
  def dataType: DataType = BinaryType
  override def nullable: Boolean = true
  override def prettyName: String = "without_notice"

  override protected def nullSafeEval(content: Any): Any =
    if (UnreadFile.isNotice(content.asInstanceOf[Array[Byte]])) null else content

  protected def doGenCode(context: CodegenContext, result: ExprCode): ExprCode = {
    val isNotice = context.addReferenceObj("isNotice", UnreadFile.isNotice _, "scala.Function1")
    nullSafeCodeGen(
      context,
      result,
      content => s"""
        ${result.isNull} = ((Boolean) $isNotice.apply($content)).booleanValue();
        ${result.value} = $content;
      """
    )
  }

  protected def withNewChildInternal(newChild: Expression): Expression = copy(newChild)
}
