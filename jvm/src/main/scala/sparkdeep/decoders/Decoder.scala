package sparkdeep.decoders

import org.apache.spark.sql.types.DataType

import sparkdeep.models.StoredModel
import sparkdeep.runtime.{Dense, LoadedModel}

/**
 * From a graph's output tensors to a column's values. It is made from a model on the driver, and
 * holds nothing that is loaded. Implementations are case classes, so that equal functions are equal.
 */
private[sparkdeep] trait Decoder extends Serializable {

  /** The graph's outputs that it reads. */
  def tensors: Seq[String]

  /** The type of its column. It is a `ModelException` if there can be none. */
  def dataType: DataType

  /** Gives Spark's internal value for a row's `tensors`, and the encoder's note on that row. */
  def open(model: LoadedModel): (Array[Dense], Any) => Any
}

private[sparkdeep] object Decoder {

  /** A predictor's options, such as `top_k`, as JSON values. Each decoder reads its own. */
  type Options = Map[String, Any]

  /** Every output that a model offers, with its name. */
  def all(model: StoredModel, options: Options): Seq[(String, Decoder)] =
    Classes.offered(model, options) ++ Objects.offered(model, options) ++
      Spans.offered(model) ++ FeatureVector.offered(model, options) ++ PlainTensor.offered(model) ++
      Truncated.offered(model)

  /** Sums are in double precision, as Python's are. This rounds their results, and boxes none. */
  private[decoders] def tabulate(size: Int)(value: Int => Double): Array[Float] = {
    val result = new Array[Float](size)
    for (i <- 0 until size) result(i) = value(i).toFloat
    result
  }
}
