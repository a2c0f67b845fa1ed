package sparkdeep.catalyst

import org.apache.spark.TaskContext
import org.apache.spark.sql.{Column, SparkSession}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.analysis.TypeCheckResult
import org.apache.spark.sql.catalyst.expressions.{CurrentRow, Expression}
import org.apache.spark.sql.catalyst.expressions.codegen.{CodegenContext, CodeGenerator, ExprCode}
import org.apache.spark.sql.catalyst.expressions.codegen.Block._
import org.apache.spark.sql.sparkdeep.Columns
import org.apache.spark.sql.types.{DataType, StructType}

import sparkdeep.encoders.ImageArgument
import sparkdeep.execution.{ReadFunction, RowFunction}
import sparkdeep.runtime.BatchStats

/** sparkdeep's functions as columns and in SQL. */
private[sparkdeep] object Expressions {
  def call(function: RowFunction, inputs: Column*): Column =
    Columns.map(inputs)(ModelCall.of(function, _))

  def register(spark: SparkSession, name: String, function: RowFunction): Unit =
    spark.sessionState.functionRegistry
      .createOrReplaceTempFunction(name, ModelCall.of(function, _), "scala_udf")

  /** Puts a `PythonCall` around a UDF of the Python backend. */
  def callPython(replacement: Column, udf: Column, rules: String): Column =
    Columns.map(Seq(replacement, udf))(PythonCall.of(rules))

  /** As a SQL function of the same three arguments. */
  def registerPythonCall(spark: SparkSession, name: String): Unit = {
    def build(all: Seq[Expression]): Expression = PythonCall.of(all(2).eval().toString)(all)
    spark.sessionState.functionRegistry.createOrReplaceTempFunction(name, build, "scala_udf")
  }
}

/**
 * A function, a row at a time, which gives a null for any null. `LiftCalls` moves it into a batching
 * operator if it can.
 */
private[catalyst] final case class ModelCall(function: RowFunction, inputs: Seq[Expression])
    extends Expression {
  @transient private lazy val reader = function.reader(inputs.map(_.dataType))

  def dataType: DataType = function.dataType
  override def prettyName: String = function.name

  // Over a local table, Spark evaluates an expression on the driver while it plans, a row at a
  // time, unless part of it cannot be evaluated. `CurrentRow` is such a part, and is never used.
  def children: Seq[Expression] = inputs :+ CurrentRow
  def nullable: Boolean = true
  override def sql: String = s"$prettyName(${inputs.map(_.sql).mkString(", ")})"
  override def toString: String = s"$prettyName(${inputs.mkString(", ")})"

  override def checkInputDataTypes(): TypeCheckResult = {
    // Only here is the session known that will plan this call. A column belongs to none.
    SparkSession.getActiveSession.foreach(Batching.install)
    function
      .refusal(inputs.map(_.dataType))
      .fold[TypeCheckResult](TypeCheckResult.TypeCheckSuccess)(TypeCheckResult.TypeCheckFailure)
  }

  private def orNull(values: Array[Any]): Any = {
    val input = if (!function.takesNulls && values.contains(null)) null else reader(values)
    if (input == null) null
    else {
      val worker = function.open(Option(TaskContext.get()))
      try worker.run(Vector(input), new BatchStats).head
      finally worker.close()
    }
  }

  def eval(row: InternalRow): Any = orNull(inputs.map(_.eval(row)).toArray)

  protected def doGenCode(context: CodegenContext, result: ExprCode): ExprCode = {
    val function = context.addReferenceObj("function", orNull _, "scala.Function1")
    val (values, boxed) = (context.freshName("values"), context.freshName("boxed"))
    val arguments = inputs.map(_.genCode(context)).zipWithIndex.map { case (argument, i) =>
      s"${argument.code}\nif (!${argument.isNull}) $values[$i] = ${argument.value};"
    }
    val (plainType, boxedType) =
      (CodeGenerator.javaType(dataType), CodeGenerator.boxedType(dataType))
    result.copy(code = code"""
      Object[] $values = new Object[${inputs.size}];
      ${arguments.mkString("\n")}
      Object $boxed = $function.apply($values);
      boolean ${result.isNull} = $boxed == null;
      $plainType ${result.value} = ${CodeGenerator.defaultValue(dataType)};
      if (!${result.isNull}) ${result.value} = ($boxedType) $boxed;
    """)
  }

  protected def withNewChildrenInternal(children: IndexedSeq[Expression]): Expression =
    ModelCall.of(function, children.init)
}

private[catalyst] object ModelCall {

  /** Once an image argument is known to be a `struct<bytes, path>`, a read is put around it. */
  def of(function: RowFunction, inputs: Seq[Expression]): ModelCall = {
    def needsRead(input: Expression): Boolean = input.resolved && (input.dataType match {
      case struct: StructType => ImageArgument.isBytesOrPath(struct)
      case _                  => false
    })
    if (!inputs.take(1).exists(needsRead) || !function.takesImageFirst) ModelCall(function, inputs)
    else {
      val read = ReadFunction.of(SparkSession.active, ReadFunction.MissingIsNull)
      ModelCall(function, ModelCall(read, inputs.take(1)) +: inputs.tail)
    }
  }
}
