package sparkdeep.stages

import scala.collection.concurrent.TrieMap

import org.apache.spark.ml.attribute.AttributeGroup
import org.apache.spark.ml.param.{Param, ParamValidators}
import org.apache.spark.ml.param.shared.{HasInputCol, HasOutputCol}
import org.apache.spark.sql.{Column, DataFrame, Dataset, Row, SparkSession}
import org.apache.spark.sql.functions._
import org.apache.spark.sql.types.{DoubleType, NullType, StringType, StructField, StructType}

import sparkdeep.ModelException
import sparkdeep.catalyst.Expressions
import sparkdeep.decoders.Decoder
import sparkdeep.execution.{Inference, ModelRowFunction, OutsideDataFrames, ShippedModel}
import sparkdeep.runtime.image.Decoded

/** What the image and text stages share. They add `outputCol`, and `errorCol` if it is set. */
abstract class ContentStage private[stages] (input: String)
    extends ModelStage
    with HasInputCol
    with HasOutputCol {

  final val handleInvalid: Param[String] = new Param(
    this,
    "handleInvalid",
    "for a null or unreadable input: error, skip (drop the row) or keep (give a null)",
    ParamValidators.inArray(Array("error", "skip", "keep"))
  )
  final val errorCol: Param[String] =
    new Param(this, "errorCol", "a column for why an input could not be read")

  def getHandleInvalid: String = $(handleInvalid)
  def getErrorCol: String = $(errorCol)

  def setInputCol(value: String): this.type = set(inputCol, value)
  def setOutputCol(value: String): this.type = set(outputCol, value)
  def setHandleInvalid(value: String): this.type = set(handleInvalid, value)
  def setErrorCol(value: String): this.type = set(errorCol, value)

  /** The predictor output that this stage uses, and how that becomes `outputCol`. */
  private[stages] def output: String
  private[stages] def convert(value: Column): Column
  private[stages] def outputField: StructField =
    new AttributeGroup($(outputCol), width).toStructField()
  private[stages] def decoderOptions: Decoder.Options = Map.empty
  private[stages] def cacheBytes(spark: SparkSession): Long

  /** A column for the index of the likeliest class, if one is wanted. */
  private[stages] def indexCol: Option[String] = None

  /** A graph need not state its output's size, so this runs it on one pixel or letter. */
  private def width: Int = ContentStage.widths.getOrElseUpdate(
    (model.id, output), {
      val probe = if (input == "text") "a" else Decoded(1, 1, 1, Array[Byte](0))
      val result =
        OutsideDataFrames
          .predict(function(Seq(output), "cpu"), Seq(probe))
          .head
          .asInstanceOf[Row](0)
      result.asInstanceOf[scala.collection.Seq[_]].size
    }
  )

  override def transformSchema(schema: StructType): StructType = {
    require(isSet(inputCol), s"Set inputCol on $uid.")
    val has = inputType(schema, $(inputCol))
    for (why <- function(Seq(output), "cpu").refusal(Seq(has)))
      throw new IllegalArgumentException(why.replace("but this", s"but ${$(inputCol)}") + ".")
    require(
      has == NullType || has.isInstanceOf[StringType] == (input == "text"),
      s"$uid takes ${input}s, but ${$(inputCol)} is ${has.simpleString}."
    )
    val more = indexCol.map(StructField(_, DoubleType)).toList ++ get(errorCol).map(
      StructField(_, StringType)
    )
    adding(schema, outputField.copy(nullable = true) +: more)
  }

  private def function(outputs: Seq[String], on: String): ModelRowFunction = {
    if (model.description.input != input && model.textTower.isEmpty)
      throw new ModelException(s"$uid takes ${input}s, but ${model.name} does not.")
    val inference = Inference.of(model, Some(outputs), asStruct = true, decoderOptions)
    ModelRowFunction(new ShippedModel(model), inference, $(batchSize), on)
  }

  override def transform(dataset: Dataset[_]): DataFrame = {
    val field = transformSchema(dataset.schema, logging = true)($(outputCol))
    val cached =
      function(Seq(output, "error"), $(device)).copy(cacheBytes = cacheBytes(dataset.sparkSession))
    val result = Expressions.call(cached, col($(inputCol)))
    val (value, error) = (result(output), result("error"))
    val checked =
      if ($(handleInvalid) != "error") value
      else {
        val names = Seq(s"${$(inputCol)}.origin", "path")
          .filter(typeOf(dataset.schema, _).contains(StringType))
        val message = concat(
          lit(s"$uid cannot read "),
          coalesce(names.map(col) :+ lit(if (input == "text") "a text" else "an image"): _*),
          lit(": "),
          coalesce(error, lit("it is null")),
          lit(". Set handleInvalid to skip or keep to go on without it.")
        )
        when(value.isNull, raise_error(message)).otherwise(value)
      }
    // Not `isNotNull`, which Spark tests last: a later filter on a prediction would meet the null.
    val rows = if ($(handleInvalid) == "skip") dataset.where(size(value) > 0) else dataset
    val added = when(checked.isNotNull, convert(checked)).as(field.name, field.metadata)
    val index = indexCol.map { name =>
      val best =
        if (output == "labels") checked(0)("index")
        else array_position(checked, array_max(checked)) - 1
      best.cast(DoubleType).as(name)
    }
    rows.select(Seq(col("*"), added) ++ index ++ get(errorCol).map(error.as(_: String)): _*)
  }
}

private[stages] object ContentStage {
  private val widths = TrieMap.empty[(String, String), Int]
}
