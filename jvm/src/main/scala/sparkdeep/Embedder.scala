package sparkdeep

import sparkdeep.execution.{ModelRowFunction, ShippedModel}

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
