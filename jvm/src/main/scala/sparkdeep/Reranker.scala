package sparkdeep

import sparkdeep.execution.{ModelRowFunction, ShippedModel}

/** How well a text answers a query, as a float. It takes a column of queries, and one of texts. */
final class Reranker private (files: ShippedModel, val batchSize: Int, val device: String)
    extends ModelFunction[java.lang.Float] {
  private[sparkdeep] val function: ModelRowFunction =
    ModelRowFunction(
      files,
      ModelFunction.described(files, "relevance", Map.empty),
      batchSize,
      device
    )

  protected def fromRowValue(value: Any): java.lang.Float = value.asInstanceOf[java.lang.Float]

  def withBatchSize(value: Int): Reranker = new Reranker(files, value, device)
  def withDevice(value: String): Reranker = new Reranker(files, batchSize, value)
}

object Reranker {
  def apply(model: String, batchSize: Int = 0, device: String = "auto"): Reranker =
    new Reranker(ModelFunction.resolve(model), batchSize, device)
}
