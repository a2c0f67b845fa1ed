package sparkdeep

import scala.annotation.varargs

import org.apache.spark.sql.{Column, SparkSession}
import org.apache.spark.sql.functions.col

import sparkdeep.catalyst.Expressions
import sparkdeep.execution._
import sparkdeep.models.Description

/**
 * A model as a function of an image (encoded bytes, or Spark's image struct), a text, or tensors. It
 * is an immutable, serialisable description. A null, or an image that cannot be read, gives a null.
 *
 * Every predictor has `batchSize` (0 to have it chosen for the device) and `device` (`auto` for a
 * GPU only where Spark assigned one, `cpu` or `gpu`). Its `with` methods keep the files that the
 * model's name stood for when it was made.
 *
 * @tparam R a row's result outside a DataFrame
 */
abstract class ModelFunction[R] private[sparkdeep] () extends Serializable {
  private[sparkdeep] def function: ModelRowFunction
  protected def fromRowValue(value: Any): R

  /** The result for a column, or its name, for each of the model's inputs in order. */
  @varargs def apply(first: Column, rest: Column*): Column =
    Expressions.call(function, first +: rest: _*)
  @varargs def apply(first: String, rest: String*): Column = apply(col(first), rest.map(col): _*)

  /** Makes this a SQL function of the active session. */
  def register(name: String): Unit = register(name, SparkSession.active)
  def register(name: String, spark: SparkSession): Unit =
    Expressions.register(spark, name, function)

  /** For `rdd.mapPartitions`: maps `(key, input)` to `(key, result)`. */
  def partitionFunction[K]: Iterator[(K, Any)] => Iterator[(K, R)] =
    OutsideDataFrames
      .partitionFunction[K](function)
      .andThen(_.map { case (key, value) => key -> result(value) })

  /** The results for a local list, with no Spark job. Several inputs are a tuple, `Row` or `Map`. */
  def predict(items: Seq[Any]): Seq[R] = OutsideDataFrames.predict(function, items).map(result)
  def predict(items: java.util.List[_]): java.util.List[R] =
    java.util.Arrays.asList(predict(items.toArray.toVector): _*)

  def model: String = function.name

  override def toString: String = s"${getClass.getSimpleName}($model)"

  private def result(value: Any): R =
    if (value == null) null.asInstanceOf[R] else fromRowValue(value)
}

private object ModelFunction {
  def resolve(model: String): ShippedModel = new ShippedModel(ModelResolver.resolve(model))

  /** One output of an image or text model. */
  def described(model: ShippedModel, output: String, options: Map[String, Any]): Inference =
    if (model.stored.description.input != "tensor")
      Inference.of(model.stored, Some(Seq(output)), asStruct = false, options)
    else
      throw new ModelException(
        s"${model.name} takes tensors, so only Predictor can run it. For images it needs a " +
          s"${Description.File} that gives the input size, resize rule, mean and std, which are " +
          "never guessed: `sparkdeep convert` writes one, and knows YOLO's exports."
      )
}
