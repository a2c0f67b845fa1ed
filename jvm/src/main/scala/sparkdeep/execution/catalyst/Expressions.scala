package sparkdeep.execution.catalyst

import org.apache.spark.TaskContext
import org.apache.spark.sql.{Column, SparkSession}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.analysis.TypeCheckResult
import org.apache.spark.sql.catalyst.expressions.{CurrentRow, Expression}
import org.apache.spark.sql.catalyst.expressions.codegen.{CodegenContext, CodeGenerator, ExprCode}
import org.apache.spark.sql.catalyst.expressions.codegen.Block._
import org.apache.spark.sql.sparkdeep.Columns
import org.apache.spark.sql.types.{BinaryType, DataType, NullType, StringType}

import sparkdeep.execution.{FileReader, ImageFunction}
import sparkdeep.runtime.Tally

/** sparkdeep's functions as columns and in SQL. */
private[sparkdeep] object Expressions {
  def call(function: ImageFunction, image: Column): Column =
    Columns.map(image)(ImageCall(function, _))

  def read(reader: FileReader, path: Column): Column = Columns.map(path)(ReadFile(reader, _))

  def register(spark: SparkSession, name: String, function: ImageFunction): Unit = {
    def build(arguments: Seq[Expression]): Expression = {
      require(arguments.size == 1, s"$name takes one image, not ${arguments.size} arguments.")
      ImageCall(function, arguments.head)
    }
    spark.sessionState.functionRegistry.createOrReplaceTempFunction(name, build, "scala_udf")
  }
}

/** A function of one value that gives a null for a null, and is too heavy for the driver. */
private[catalyst] abstract class OnExecutors extends Expression with Serializable {
  def input: Expression
  protected def compute(value: Any): Any

  // Over a local table, Spark evaluates an expression on the driver while it plans, a row at a
  // time, unless part of it cannot be evaluated. `CurrentRow` is such a part, and is never used.
  final def children: Seq[Expression] = Seq(input, CurrentRow)
  final def nullable: Boolean = true
  override def sql: String = s"$prettyName(${input.sql})"
  override def toString: String = s"$prettyName($input)"

  final def eval(row: InternalRow): Any = Option(input.eval(row)).map(compute).orNull

  protected final def doGenCode(context: CodegenContext, result: ExprCode): ExprCode = {
    val function = context.addReferenceObj("function", compute _, "scala.Function1")
    val argument = input.genCode(context)
    val javaType = CodeGenerator.javaType(dataType)
    result.copy(code = code"""
      ${argument.code}
      $javaType ${result.value} =
        ${argument.isNull} ? null : ($javaType) $function.apply(${argument.value});
      boolean ${result.isNull} = ${result.value} == null;
    """)
  }

  protected final def accept(ok: Boolean, expected: String): TypeCheckResult =
    if (ok) TypeCheckResult.TypeCheckSuccess
    else TypeCheckResult.TypeCheckFailure(s"$expected, but this is ${input.dataType.simpleString}")
}

/** An image function, a row at a time. `LiftCalls` moves it into a batching operator if it can. */
private[catalyst] final case class ImageCall(function: ImageFunction, input: Expression)
    extends OnExecutors {
  @transient private lazy val reader = Values.imageReader(input.dataType)

  def dataType: DataType = function.dataType
  override def prettyName: String = function.name

  override def checkInputDataTypes(): TypeCheckResult = {
    // Only here is the session known that will plan this call. A column belongs to none.
    SparkSession.getActiveSession.foreach(Batching.install)
    accept(
      reader.nonEmpty,
      "An image is a binary column or Spark's image struct (read_file turns paths into bytes)"
    )
  }

  protected def compute(value: Any): Any = {
    val worker = function.open(Option(TaskContext.get()))
    try worker.run(Seq(reader.get(value)), new Tally).head
    finally worker.close()
  }

  protected def withNewChildrenInternal(children: IndexedSeq[Expression]): Expression =
    copy(input = children.head)
}

private[catalyst] final case class ReadFile(reader: FileReader, input: Expression)
    extends OnExecutors {
  def dataType: DataType = BinaryType
  override def prettyName: String = "read_file"

  override def checkInputDataTypes(): TypeCheckResult = accept(
    input.dataType.isInstanceOf[StringType] || input.dataType == NullType,
    "A path is a string column"
  )

  protected def compute(value: Any): Any = reader.read(value.toString)

  protected def withNewChildrenInternal(children: IndexedSeq[Expression]): Expression =
    copy(input = children.head)
}
