package sparkdeep

import scala.annotation.varargs
import scala.language.implicitConversions

import org.apache.spark.sql.Column

import sparkdeep.catalyst.Expressions
import sparkdeep.decoders.Objects
import sparkdeep.execution.{Inference, ModelRowFunction, ShippedModel}

/**
 * Any of a model's outputs, in one pass. Those of an image or text model are `labels`, `scores`,
 * `features` and `error`, with `objects` for a detector, `relevance` for a reranker and `spans` for a tagger.
 * One of text also has `truncated`. `topK` is by default 5 classes, or
 * 100 objects. Outside a DataFrame a result is what a `Row` would hold for the column.
 *
 * An input of tensors may be fed by a scalar column for each of its values. With `nulls = "nan"`, a null
 * among floating-point values is passed on as NaN.
 */
final class Predictor private (
    files: ShippedModel,
    val outputs: Outputs,
    val topK: Integer,
    val batchSize: Int,
    val device: String,
    val nulls: String,
    val threshold: Double,
    val prompt: String
) extends ModelFunction[Any] {
  private[sparkdeep] val function: ModelRowFunction = {
    val options =
      Map[String, Any]("nulls" -> nulls, "threshold" -> threshold) ++ Option(topK).map(
        "top_k" -> _
      ) ++ Option(prompt).map("prompt" -> _)
    val inference = Inference.of(files.stored, outputs.names, outputs.asStruct, options)
    ModelRowFunction(files, inference, batchSize, device)
  }

  protected def fromRowValue(value: Any): Any = value

  /** The result for a column for each of a tensor model's inputs, by name. */
  def apply(inputs: Map[String, Column]): Column =
    Expressions.call(function, function.inference.encoder.inOrder(inputs): _*)

  def withOutput(name: String): Predictor = copy(outputs = name)
  @varargs def withOutputs(names: String*): Predictor = copy(outputs = names)
  def withTopK(value: Int): Predictor = copy(topK = value)
  def withBatchSize(value: Int): Predictor = copy(batchSize = value)
  def withDevice(value: String): Predictor = copy(device = value)
  def withNulls(value: String): Predictor = copy(nulls = value)
  def withThreshold(value: Double): Predictor = copy(threshold = value)
  def withPrompt(name: String): Predictor = copy(prompt = name)

  private def copy(
      outputs: Outputs = outputs,
      topK: Integer = topK,
      batchSize: Int = batchSize,
      device: String = device,
      nulls: String = nulls,
      threshold: Double = threshold,
      prompt: String = prompt
  ): Predictor = new Predictor(files, outputs, topK, batchSize, device, nulls, threshold, prompt)
}

object Predictor {
  def apply(
      model: String,
      outputs: Outputs = Outputs.All,
      topK: Integer = null,
      batchSize: Int = 0,
      device: String = "auto",
      nulls: String = "null",
      threshold: Double = Objects.DefaultThreshold,
      prompt: String = null
  ): Predictor =
    new Predictor(
      ModelFunction.resolve(model),
      outputs,
      topK,
      batchSize,
      device,
      nulls,
      threshold,
      prompt
    )
}

/** A `Predictor`'s outputs. A `String` gives that value, and a `Seq[String]` a struct. */
final case class Outputs(names: Option[Seq[String]], asStruct: Boolean)

object Outputs {
  val All: Outputs = Outputs(None, asStruct = true)
  implicit def one(name: String): Outputs = Outputs(Some(Seq(name)), asStruct = false)
  implicit def several(names: Seq[String]): Outputs = Outputs(Some(names), asStruct = true)
}
