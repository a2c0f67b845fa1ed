package sparkdeep

import org.apache.spark.sql.Row

import sparkdeep.decoders.Classes
import sparkdeep.execution.{ModelRowFunction, OwnLabels, ShippedModel}

/**
 * The `topK` likeliest classes: `array<struct<index, label, probability>>`, best first. With `labels`,
 * those are the classes, and the model is one of both images and text. Each is put into `template` in
 * place of `{}`.
 */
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
    val files =
      if (labels == null) ModelFunction.resolve(model)
      else new ShippedModel(OwnLabels.classifier(model, labels, template))
    new Classifier(files, topK, batchSize, device)
  }
}
