package sparkdeep

import scala.annotation.varargs
import scala.language.implicitConversions

import org.apache.spark.sql.{Column, Row, SparkSession}
import org.apache.spark.sql.functions.col

import sparkdeep.catalyst.Expressions
import sparkdeep.decoders.Classes.DefaultTopK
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
sealed abstract class ModelFunction[R] extends Serializable {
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
          "never guessed: `sparkdeep convert` writes one."
      )
}

/** The `topK` likeliest classes: `array<struct<index, label, probability>>`, best first. */
final class Classifier private (
    files: ShippedModel,
    val topK: Int,
    val batchSize: Int,
    val device: String
) extends ModelFunction[Classifications] {
  private[sparkdeep] val function: ModelRowFunction =
    ModelRowFunction(
      files,
      ModelFunction.described(files, "labels", Map("top_k" -> topK)),
      batchSize,
      device
    )

  protected def fromRowValue(value: Any): Classifications =
    Classifications(value.asInstanceOf[scala.collection.Seq[Row]].toVector.map { row =>
      Classification(row.getInt(0), row.getString(1), row.getFloat(2))
    })

  def withTopK(value: Int): Classifier = new Classifier(files, value, batchSize, device)
  def withBatchSize(value: Int): Classifier = new Classifier(files, topK, value, device)
  def withDevice(value: String): Classifier = new Classifier(files, topK, batchSize, value)
}

object Classifier {
  def apply(
      model: String,
      topK: Int = DefaultTopK,
      batchSize: Int = 0,
      device: String = "auto"
  ): Classifier =
    new Classifier(ModelFunction.resolve(model), topK, batchSize, device)
}

/** Features: `array<float>`, of unit length if asked, by default as the model says. */
final class Embedder private (
    files: ShippedModel,
    val normalize: java.lang.Boolean,
    val batchSize: Int,
    val device: String
) extends ModelFunction[Array[Float]] {
  private[sparkdeep] val function: ModelRowFunction = {
    val options = Option(normalize).map("normalize" -> _).toMap
    ModelRowFunction(files, ModelFunction.described(files, "features", options), batchSize, device)
  }

  protected def fromRowValue(value: Any): Array[Float] =
    value.asInstanceOf[scala.collection.Seq[Float]].toArray

  def withNormalize(value: Boolean): Embedder = new Embedder(files, value, batchSize, device)
  def withBatchSize(value: Int): Embedder = new Embedder(files, normalize, value, device)
  def withDevice(value: String): Embedder = new Embedder(files, normalize, batchSize, value)
}

object Embedder {
  def apply(
      model: String,
      normalize: java.lang.Boolean = null,
      batchSize: Int = 0,
      device: String = "auto"
  ): Embedder =
    new Embedder(ModelFunction.resolve(model), normalize, batchSize, device)
}

/**
 * Any of a model's outputs, in one pass. Those of an image or text model are `labels`, `scores`,
 * `features` and `error`. Outside a DataFrame a result is what a `Row` would hold for the column.
 *
 * An input of tensors may be fed by a scalar column for each of its values. With `nulls = "nan"`, a null
 * among floating-point values is passed on as NaN.
 */
final class Predictor private (
    files: ShippedModel,
    val outputs: Outputs,
    val topK: Int,
    val batchSize: Int,
    val device: String,
    val nulls: String
) extends ModelFunction[Any] {
  private[sparkdeep] val function: ModelRowFunction = {
    val inference =
      Inference.of(
        files.stored,
        outputs.names,
        outputs.asStruct,
        Map("top_k" -> topK, "nulls" -> nulls)
      )
    ModelRowFunction(files, inference, batchSize, device)
  }

  protected def fromRowValue(value: Any): Any = value

  /** The result for a column for each of a tensor model's inputs, by name. */
  def apply(inputs: Map[String, Column]): Column =
    Expressions.call(function, function.inference.encoder.inOrder(inputs): _*)

  def withOutput(name: String): Predictor =
    new Predictor(files, name, topK, batchSize, device, nulls)
  @varargs def withOutputs(names: String*): Predictor =
    new Predictor(files, names, topK, batchSize, device, nulls)
  def withTopK(value: Int): Predictor =
    new Predictor(files, outputs, value, batchSize, device, nulls)
  def withBatchSize(value: Int): Predictor =
    new Predictor(files, outputs, topK, value, device, nulls)
  def withDevice(value: String): Predictor =
    new Predictor(files, outputs, topK, batchSize, value, nulls)
  def withNulls(value: String): Predictor =
    new Predictor(files, outputs, topK, batchSize, device, value)
}

object Predictor {
  def apply(
      model: String,
      outputs: Outputs = Outputs.All,
      topK: Int = DefaultTopK,
      batchSize: Int = 0,
      device: String = "auto",
      nulls: String = "null"
  ): Predictor =
    new Predictor(ModelFunction.resolve(model), outputs, topK, batchSize, device, nulls)
}

/** A `Predictor`'s outputs. A `String` gives that value, and a `Seq[String]` a struct. */
final case class Outputs(names: Option[Seq[String]], asStruct: Boolean)

object Outputs {
  val All: Outputs = Outputs(None, asStruct = true)
  implicit def one(name: String): Outputs = Outputs(Some(Seq(name)), asStruct = false)
  implicit def several(names: Seq[String]): Outputs = Outputs(Some(names), asStruct = true)
}
