package sparkdeep.decoders

import org.apache.spark.sql.types.{ArrayType, DataType, FloatType}

import sparkdeep.ModelException
import sparkdeep.models.StoredModel
import sparkdeep.runtime.{Dense, LoadedModel}
import sparkdeep.runtime.text.TokenizedRow

/** A row's `features`, as one flat vector. It pools a text's tokens, if the description says so. */
private final case class FeatureVector(tensor: String, normalize: Boolean) extends Decoder {
  def tensors: Seq[String] = Seq(tensor)
  def dataType: DataType = ArrayType(FloatType)

  def open(model: LoadedModel): (Array[Dense], Any) => Any = {
    val pooling = model.description.optionalText("pooling").filter(_ != "none")
    (outputs, note) => {
      val values = outputs(0).floats
      def tokens = note.asInstanceOf[TokenizedRow].sequences.head.ids.length
      val vector = pooling.fold(values)(pool(values, _, tokens, model.name))
      SparkValues.floats(if (normalize) unit(vector) else vector)
    }
  }

  private def pool(
      values: Array[Float],
      pooling: String,
      tokens: Int,
      model: String
  ): Array[Float] = {
    if (values.length % tokens != 0)
      throw new ModelException(s"$model has pooling, but no features for each token.")
    val (width, count) = (values.length / tokens, if (pooling == "cls") 1 else tokens)
    val sums = new Array[Double](width)
    for (token <- 0 until count; i <- 0 until width) sums(i) += values(token * width + i)
    Decoder.tabulate(width)(sums(_) / count)
  }

  /** The vector at length one. A zero vector stays as it is. */
  private def unit(vector: Array[Float]): Array[Float] = {
    var squares = 0.0
    for (i <- vector.indices) squares += vector(i).toDouble * vector(i)
    val length = math.sqrt(squares)
    if (length == 0) vector else Decoder.tabulate(vector.length)(vector(_) / length)
  }
}

private object FeatureVector {
  def offered(model: StoredModel, options: Decoder.Options): Seq[(String, Decoder)] =
    model.description.optionalText("features").toList.map { tensor =>
      val normalize = options.getOrElse("normalize", model.description.flag("normalize"))
      "features" -> FeatureVector(tensor, normalize == true)
    }
}
