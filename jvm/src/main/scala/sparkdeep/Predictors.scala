package sparkdeep

import scala.language.implicitConversions

import org.apache.spark.sql.{Column, Row, SparkSession}
import org.apache.spark.sql.functions.col

import sparkdeep.execution.{Direct, Models, Score}
import sparkdeep.execution.catalyst.Expressions

/**
 * A model as a function of an image: encoded bytes, or Spark's image struct. It is an immutable,
 * serialisable description. A null, or an image that cannot be read, gives a null.
 *
 * Every predictor has `batchSize` (0 to have it chosen for the device) and `device` (`auto` for a
 * GPU only where Spark assigned one, `cpu` or `gpu`).
 *
 * @tparam R a row's result outside a DataFrame
 */
sealed abstract class ModelFunction[R] extends Serializable {
  private[sparkdeep] def score: Score
  protected def fromRowValue(value: Any): R

  def apply(image: Column): Column = Expressions.call(score, image)
  def apply(image: String): Column = apply(col(image))

  /** Makes this a SQL function of the active session. */
  def register(name: String): Unit = register(name, SparkSession.active)
  def register(name: String, spark: SparkSession): Unit = Expressions.register(spark, name, score)

  /** For `rdd.mapPartitions`: maps `(key, image)` to `(key, result)`. */
  def partitionFunction[K]: Iterator[(K, Any)] => Iterator[(K, R)] =
    Direct.partitionFunction[K](score).andThen(_.map { case (key, value) => key -> result(value) })

  /** The results for a local list of images, with no Spark job. */
  def predict(images: Seq[Any]): Seq[R] = Direct.predict(score, images).map(result)

  private def result(value: Any): R =
    if (value == null) null.asInstanceOf[R] else fromRowValue(value)
}

/** The `topK` likeliest classes: `array<struct<index, label, probability>>`, best first. */
final case class Classifier(
    model: String,
    topK: Int = Score.DefaultTopK,
    batchSize: Int = 0,
    device: String = "auto"
) extends ModelFunction[Classifications] {
  private[sparkdeep] val score: Score =
    Score.checked(Models.resolve(model), Some(Seq("labels")), false, batchSize, device, topK)

  protected def fromRowValue(value: Any): Classifications =
    Classifications(value.asInstanceOf[scala.collection.Seq[Row]].toVector.map { row =>
      Classification(row.getInt(0), row.getString(1), row.getFloat(2))
    })
}

/** An image's features: `array<float>`, of unit length if asked, by default as the model says. */
final case class Embedder(
    model: String,
    normalize: java.lang.Boolean = null,
    batchSize: Int = 0,
    device: String = "auto"
) extends ModelFunction[Array[Float]] {
  private[sparkdeep] val score: Score = Score.checked(
    Models.resolve(model),
    Some(Seq("features")),
    false,
    batchSize,
    device,
    normalize = Option(normalize).map(_.booleanValue)
  )

  protected def fromRowValue(value: Any): Array[Float] =
    value.asInstanceOf[scala.collection.Seq[Float]].toArray
}

/**
 * Any of `labels`, `scores`, `features` and `error`, in one pass. Outside a DataFrame a result is
 * what a `Row` would hold for the column.
 */
final case class Predictor(
    model: String,
    outputs: Outputs = Outputs.All,
    topK: Int = Score.DefaultTopK,
    batchSize: Int = 0,
    device: String = "auto"
) extends ModelFunction[Any] {
  private[sparkdeep] val score: Score =
    Score.checked(Models.resolve(model), outputs.names, outputs.asStruct, batchSize, device, topK)

  protected def fromRowValue(value: Any): Any = value
}

/** A `Predictor`'s outputs. A `String` gives that value, and a `Seq[String]` a struct. */
final case class Outputs(names: Option[Seq[String]], asStruct: Boolean)

object Outputs {
  val All: Outputs = Outputs(None, asStruct = true)
  implicit def one(name: String): Outputs = Outputs(Some(Seq(name)), asStruct = false)
  implicit def several(names: Seq[String]): Outputs = Outputs(Some(names), asStruct = true)
}
