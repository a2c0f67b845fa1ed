package sparkdeep

import sparkdeep.execution.{ModelRowFunction, ShippedModel}

/**
 * Features: `array<float>`, of unit length if asked, by default as the model says. `prompt` names one of the
 * model's prompts, such as `query`, in place of its default one.
 */
final class Embedder private (
    files: ShippedModel,
    val normalize: java.lang.Boolean,
    val batchSize: Int,
    val device: String,
    val prompt: String
) extends ModelFunction[Array[Float]] {
  private[sparkdeep] val function: ModelRowFunction = {
    val options = Option(normalize).map("normalize" -> _).toMap[String, Any] ++ Option(prompt).map(
      "prompt" -> _
    )
    ModelRowFunction(files, ModelFunction.described(files, "features", options), batchSize, device)
  }

  protected def fromRowValue(value: Any): Array[Float] =
    value.asInstanceOf[scala.collection.Seq[Float]].toArray

  def withNormalize(value: Boolean): Embedder =
    new Embedder(files, value, batchSize, device, prompt)
  def withBatchSize(value: Int): Embedder = new Embedder(files, normalize, value, device, prompt)
  def withDevice(value: String): Embedder = new Embedder(files, normalize, batchSize, value, prompt)
  def withPrompt(name: String): Embedder = new Embedder(files, normalize, batchSize, device, name)
}

object Embedder {
  def apply(
      model: String,
      normalize: java.lang.Boolean = null,
      batchSize: Int = 0,
      device: String = "auto",
      prompt: String = null
  ): Embedder =
    new Embedder(ModelFunction.resolve(model), normalize, batchSize, device, prompt)
}
