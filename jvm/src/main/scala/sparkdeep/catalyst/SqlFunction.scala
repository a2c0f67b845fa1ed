package sparkdeep.catalyst

import org.apache.spark.sql.catalyst.FunctionIdentifier
import org.apache.spark.sql.catalyst.expressions.{Expression, ExpressionInfo}
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.types.{ArrayType, DataType, Decimal, NullType, StringType}
import org.apache.spark.unsafe.types.UTF8String

import sparkdeep.execution.RowFunction

/** A SQL function of some `columns`, whose other arguments are constants that choose the function. */
private[sparkdeep] object SqlFunction {

  /** A constant array of strings. */
  final case class Texts(items: Seq[String])

  private def isOfTexts(dataType: DataType): Boolean = dataType match {
    case ArrayType(_: StringType | NullType, _) => true
    case _                                      => false
  }

  def apply(name: String, arguments: String, meaning: String, columns: Int = 1)(
      choose: PartialFunction[Seq[Any], RowFunction]
  ): (FunctionIdentifier, ExpressionInfo, Seq[Expression] => Expression) = {
    val usage = s"$name($arguments)"
    def constant(argument: Expression): Any =
      if (!argument.foldable) argument
      else
        argument.eval() match {
          case text: UTF8String                                => text.toString
          case whole: Long if whole.isValidInt                 => whole.toInt
          case number: Decimal                                 => number.toDouble
          case list: ArrayData if isOfTexts(argument.dataType) =>
            Texts(
              Vector.tabulate(list.numElements())(i =>
                Option(list.getUTF8String(i)).map(_.toString).orNull
              )
            )
          case other => other
        }
    def build(all: Seq[Expression]): Expression = {
      val function = choose.lift(all.drop(columns).map(constant)).filter(_ => all.size >= columns)
      require(function.nonEmpty, s"Call it as $usage, with constants after the input.")
      ModelCall.of(function.get, all.take(columns))
    }
    val (owner, help) = (classOf[ModelCall].getName, s"$usage - $meaning")
    val info = new ExpressionInfo(owner, null, name, help, "", "", "", "", "", "", "scala_udf")
    (FunctionIdentifier(name), info, build)
  }
}
