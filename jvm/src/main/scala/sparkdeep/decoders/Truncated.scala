package sparkdeep.decoders

import org.apache.spark.sql.types.{BooleanType, DataType}

import sparkdeep.models.StoredModel
import sparkdeep.runtime.{Dense, LoadedModel}
import sparkdeep.runtime.text.TokenizedRow

/** Whether the model saw only a part of a row's text. It needs no run of the graph. */
private[sparkdeep] case object Truncated extends Decoder {
  val Name: String = "truncated"

  def offered(model: StoredModel): Seq[(String, Decoder)] =
    model.textTower
      .getOrElse(model)
      .description
      .optionalText("tokenizer")
      .toList
      .map(_ => Name -> this)

  def tensors: Seq[String] = Nil
  def dataType: DataType = BooleanType

  def open(model: LoadedModel): (Array[Dense], Any) => Any = {
    case (_, row: TokenizedRow) => row.isTruncated
    case _                      => false
  }
}
