package sparkdeep

import org.apache.spark.sql.Row

import sparkdeep.decoders.Classes
import sparkdeep.execution.{ModelResolver, ModelRowFunction, OwnLabels, ShippedModel}

/**
 * The `topK` likeliest classes: `array<struct<index, label, probability>>`, best first. With `labels`,
 * those are the classes, and the model is one of both images and text, or for text an entailment
 * model. Each is put into `template` in place of `{}`.
 */
final class Classifier private (
    files: ShippedModel,
    labelOptions: Map[String, Any],
    val topK: Int,
    val batchSize: Int,
    val device: String
) extends ModelFunction[Classifications] {
  private[sparkdeep] val function: ModelRowFunction =
    ModelRowFunction(
      files,
      ModelFunction.described(files, "labels", labelOptions + ("top_k" -> topK)),
      batchSize,
      device
    )

  protected def fromRowValue(value: Any): Classifications =
    Classifications(value.asInstanceOf[scala.collection.Seq[Row]].toVector.map { row =>
      Classification(row.getInt(0), row.getString(1), row.getFloat(2))
    })

  def withTopK(value: Int): Classifier =
    new Classifier(files, labelOptions, value, batchSize, device)
  def withBatchSize(value: Int): Classifier =
    new Classifier(files, labelOptions, topK, value, device)
  def withDevice(value: String): Classifier =
    new Classifier(files, labelOptions, topK, batchSize, value)
}

object Classifier {
  def apply(
      model: String,
      topK: Int = Classes.DefaultTopK,
      batchSize: Int = 0,
      device: String = "auto",
      labels: Seq[String] = null,
      template: String = null
  ): Classifier = {
    require(
      labels != null || template == null,
      "template is the sentence that each of labels is put into. Pass labels."
    )
    val (stored, labelOptions) =
      if (labels == null) (ModelResolver.resolve(model), Map.empty[String, Any])
      else OwnLabels(model, labels, template)
    val files = new ShippedModel(stored)
    new Classifier(files, labelOptions, topK, batchSize, device)
  }
}
