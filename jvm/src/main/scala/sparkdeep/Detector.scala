package sparkdeep

import org.apache.spark.sql.Row

import sparkdeep.decoders.Objects
import sparkdeep.execution.{ModelRowFunction, ShippedModel}

/**
 * The objects in a photo that are likelier than `threshold`, likeliest first:
 * `array<struct<index, label, probability, box: struct<left, top, right, bottom>>>`. A box is in pixels
 * of the upright photo, and is clipped to it.
 */
final class Detector private (
    files: ShippedModel,
    val threshold: Double,
    val topK: Int,
    val batchSize: Int,
    val device: String
) extends ModelFunction[Detections] {
  private[sparkdeep] val function: ModelRowFunction = {
    val options = Map[String, Any]("threshold" -> threshold, "top_k" -> topK)
    ModelRowFunction(files, ModelFunction.described(files, "objects", options), batchSize, device)
  }

  protected def fromRowValue(value: Any): Detections =
    Detections(value.asInstanceOf[scala.collection.Seq[Row]].toVector.map { row =>
      val side = row.getStruct(3).getFloat _
      val box = Box(side(0), side(1), side(2), side(3))
      Detection(row.getInt(0), row.getString(1), row.getFloat(2), box)
    })

  def withThreshold(value: Double): Detector = new Detector(files, value, topK, batchSize, device)
  def withTopK(value: Int): Detector = new Detector(files, threshold, value, batchSize, device)
  def withBatchSize(value: Int): Detector = new Detector(files, threshold, topK, value, device)
  def withDevice(value: String): Detector = new Detector(files, threshold, topK, batchSize, value)
}

object Detector {
  def apply(
      model: String,
      threshold: Double = Objects.DefaultThreshold,
      topK: Int = Objects.DefaultTopK,
      batchSize: Int = 0,
      device: String = "auto"
  ): Detector =
    new Detector(ModelFunction.resolve(model), threshold, topK, batchSize, device)
}
