package sparkdeep.catalyst

import java.nio.charset.StandardCharsets.UTF_8

import com.fasterxml.jackson.databind.ObjectMapper
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.analysis.TypeCheckResult
import org.apache.spark.sql.catalyst.expressions.{Expression, PythonUDF, RuntimeReplaceable}

import sparkdeep.models.Constants

/**
 * Goes around a UDF of the Python backend until the optimizer removes it, to do what a Python UDF
 * cannot: refuse a column's type before any job.
 *
 * @param replacement what is computed: `udf`, or an expression of it that a column's name should hide
 * @param rules for each argument, a pattern for the names of the types that fit, and what those are
 */
private[catalyst] final case class PythonCall(
    replacement: Expression,
    udf: Expression,
    rules: Seq[(String, String)]
) extends Expression
    with RuntimeReplaceable {
  def children: Seq[Expression] = Seq(replacement, udf)
  override def prettyName: String = "sparkdeep"
  override def sql: String = udf.sql
  override def toString: String = udf.toString

  override def checkInputDataTypes(): TypeCheckResult = {
    SparkSession.getActiveSession.foreach(Batching.install)
    val refusals = udf.children.map(_.dataType).zip(rules).collect {
      case (has, (pattern, expected)) if !has.catalogString.matches(pattern) =>
        TypeCheckResult.TypeCheckFailure(s"$expected, but this is ${has.simpleString}")
    }
    refusals.headOption.getOrElse(TypeCheckResult.TypeCheckSuccess)
  }

  protected def withNewChildrenInternal(children: IndexedSeq[Expression]): Expression =
    PythonCall(children(0), children(1), rules)
}

private[catalyst] object PythonCall {
  val MaxBatchBytes: Int = Constants("python.batch_bytes")
  private val Mark = Constants.words("python.mark").head.getBytes(UTF_8).toVector

  /** `rules` is JSON. `parts` starts with the replacement and the UDF. */
  def of(rules: String)(parts: Seq[Expression]): Expression = {
    val pairs = new ObjectMapper().readValue(rules, classOf[Array[Array[String]]])
    PythonCall(parts(0), parts(1), pairs.toVector.map(pair => pair(0) -> pair(1)))
  }

  /** Whether a Python UDF is ours, and wants short batches. Its pickled function then says so. */
  def isOwn(udf: PythonUDF): Boolean = udf.func.command.containsSlice(Mark)

  def isMarked(expression: Expression): Boolean = expression.exists {
    case udf: PythonUDF => isOwn(udf)
    case _              => false
  }
}
