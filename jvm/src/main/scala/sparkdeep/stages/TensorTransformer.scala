package sparkdeep.stages

import scala.collection.immutable.ListMap

import org.apache.spark.ml.param.{Param, ParamMap, Params, ParamValidators, StringArrayParam}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.{DataFrame, Dataset}
import org.apache.spark.sql.functions.col
import org.apache.spark.sql.types.{StructField, StructType}

import sparkdeep.ModelException
import sparkdeep.catalyst.Expressions
import sparkdeep.execution.{Inference, ModelRowFunction, ShippedModel}
import sparkdeep.runtime.Signature

/** Runs a model of tensors on columns, and adds a column for each output that is mapped. */
final class TensorTransformer(override val uid: String) extends ModelStage {
  def this() = this(Identifiable.randomUID("TensorTransformer"))

  val inputMapping: Param[Map[String, String]] =
    new MappingParam(this, "inputMapping", "the model's input for each column; by default its name")
  val outputMapping: Param[Map[String, String]] =
    new MappingParam(this, "outputMapping", "the column for each output; by default all, by name")

  val inputCols: StringArrayParam =
    new StringArrayParam(this, "inputCols", "the columns for the model's inputs, in order")
  val nulls: Param[String] = new Param(
    this,
    "nulls",
    "null (a null gives a null) or nan (it is passed on as NaN)",
    ParamValidators.inArray(Array("null", "nan"))
  )
  setDefault(nulls -> "null")

  def getInputCols: Array[String] = $(inputCols)
  def getNulls: String = $(nulls)
  def setInputCols(value: Array[String]): this.type = set(inputCols, value)
  def setNulls(value: String): this.type = set(nulls, value)
  def getInputMapping: Map[String, String] = $(inputMapping)
  def getOutputMapping: Map[String, String] = $(outputMapping)
  def setInputMapping(value: Map[String, String]): this.type = set(inputMapping, value)
  def setOutputMapping(value: Map[String, String]): this.type = set(outputMapping, value)

  private def function: ModelRowFunction = {
    val kind = model.description.input
    if (kind != "tensor")
      throw new ModelException(s"${model.name} is a model of ${kind}s, not tensors.")
    val outputs = get(outputMapping).fold(Signature.of(model).outputs.map(_.name))(_.keys.toVector)
    val inference = Inference.of(model, Some(outputs), asStruct = true, Map("nulls" -> $(nulls)))
    ModelRowFunction(new ShippedModel(model), inference, $(batchSize), $(device))
  }

  private def inputColumns: Seq[String] =
    get(inputMapping).fold(
      get(inputCols).fold(Signature.of(model).inputs.map(_.name))(_.toVector)
    ) { mapping =>
      require(!isSet(inputCols), "Set inputCols or inputMapping, not both.")
      require(
        mapping.values.toSet.size == mapping.size,
        "inputMapping must name each input once. To feed one from several columns, set inputCols."
      )
      function.inference.encoder.inOrder(mapping.map(_.swap))
    }

  private def outputs: Seq[StructField] = function.dataType.asInstanceOf[StructType]

  private def outputColumn(output: String): String = get(outputMapping).fold(output)(_(output))

  override def transformSchema(schema: StructType): StructType = {
    for (why <- function.refusal(inputColumns.map(inputType(schema, _))))
      throw new IllegalArgumentException(s"$why.")
    adding(schema, outputs.map(output => output.copy(name = outputColumn(output.name))))
  }

  override def transform(dataset: Dataset[_]): DataFrame = {
    transformSchema(dataset.schema, logging = true)
    val result = Expressions.call(function, inputColumns.map(col): _*)
    dataset.select(col("*") +: outputs.map(o => result(o.name).as(outputColumn(o.name))): _*)
  }

  override def copy(extra: ParamMap): TensorTransformer = copied(extra)
}

object TensorTransformer extends MLReadable[TensorTransformer] {
  def read: MLReader[TensorTransformer] = new StageReader(new TensorTransformer(_))
  override def load(path: String): TensorTransformer = super.load(path)
}

/** Saved as a JSON object, as Python saves a dict. */
private final class MappingParam(parent: Params, name: String, doc: String)
    extends Param[Map[String, String]](parent, name, doc, (_: Map[String, String]).nonEmpty) {

  override def jsonEncode(value: Map[String, String]): String =
    value.foldLeft(Record.json.createObjectNode) { case (node, (k, v)) => node.put(k, v) }.toString

  override def jsonDecode(json: String): Map[String, String] = {
    val (node, pairs) = (Record.json.readTree(json), ListMap.newBuilder[String, String])
    node.fieldNames.forEachRemaining(key => pairs += key -> node.get(key).asText)
    pairs.result()
  }
}
