package sparkdeep

import org.apache.spark.sql.Row

import sparkdeep.execution.{ModelRowFunction, ShippedModel}

/** A name or other span that a `Tagger` found. `start` and `end` count code points. */
final case class Span(label: String, text: String, start: Int, end: Int, probability: Float)

/** The spans in a whole text, in order: `array<struct<label, text, start, end, probability>>`. */
final class Tagger private (files: ShippedModel, val batchSize: Int, val device: String)
    extends ModelFunction[Seq[Span]] {
  private[sparkdeep] val function: ModelRowFunction =
    ModelRowFunction(files, ModelFunction.described(files, "spans", Map.empty), batchSize, device)

  protected def fromRowValue(value: Any): Seq[Span] =
    value.asInstanceOf[scala.collection.Seq[Row]].toVector.map { row =>
      Span(row.getString(0), row.getString(1), row.getInt(2), row.getInt(3), row.getFloat(4))
    }

  def withBatchSize(value: Int): Tagger = new Tagger(files, value, device)
  def withDevice(value: String): Tagger = new Tagger(files, batchSize, value)
}

object Tagger {
  def apply(model: String, batchSize: Int = 0, device: String = "auto"): Tagger =
    new Tagger(ModelFunction.resolve(model), batchSize, device)
}
