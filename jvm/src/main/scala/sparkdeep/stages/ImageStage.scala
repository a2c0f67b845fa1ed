package sparkdeep.stages

import scala.collection.concurrent.TrieMap

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.attribute.AttributeGroup
import org.apache.spark.ml.param.{IntParam, Param, ParamMap, ParamValidators}
import org.apache.spark.ml.param.shared.{HasInputCol, HasOutputCol}
import org.apache.spark.ml.util.{MLWritable, MLWriter}
import org.apache.spark.sql.{Column, DataFrame, Dataset, SparkSession}
import org.apache.spark.sql.functions.{coalesce, col, concat, lit, raise_error, size, when}
import org.apache.spark.sql.types.{DataType, StringType, StructField, StructType}

import sparkdeep.execution.{Direct, Models, Score}
import sparkdeep.execution.catalyst.{Expressions, Values}
import sparkdeep.models.StoredModel
import sparkdeep.runtime.image.Decoded

/** What the image stages share. They add `outputCol`, and `errorCol` if it is set. */
abstract class ImageStage private[stages]
    extends Transformer
    with HasInputCol
    with HasOutputCol
    with MLWritable {

  final val modelName: Param[String] =
    new Param(this, "modelName", "a catalog name or a model folder")
  final val handleInvalid: Param[String] = new Param(
    this,
    "handleInvalid",
    "for a null or unreadable image: error, skip (drop the row) or keep (give a null)",
    ParamValidators.inArray(Array("error", "skip", "keep"))
  )
  final val errorCol: Param[String] =
    new Param(this, "errorCol", "a column for why an image could not be read")
  final val batchSize: IntParam =
    new IntParam(
      this,
      "batchSize",
      "the most images in one run; 0 to have it chosen",
      ParamValidators.gtEq(0)
    )
  final val device: Param[String] = new Param(
    this,
    "device",
    "auto (a GPU only where Spark assigned one), cpu or gpu",
    ParamValidators.inArray(Array("auto", "cpu", "gpu"))
  )
  setDefault(batchSize -> 0, device -> "auto")

  def getModelName: String = $(modelName)
  def getHandleInvalid: String = $(handleInvalid)
  def getErrorCol: String = $(errorCol)
  def getBatchSize: Int = $(batchSize)
  def getDevice: String = $(device)

  def setInputCol(value: String): this.type = set(inputCol, value)
  def setOutputCol(value: String): this.type = set(outputCol, value)
  def setHandleInvalid(value: String): this.type = set(handleInvalid, value)
  def setErrorCol(value: String): this.type = set(errorCol, value)
  def setBatchSize(value: Int): this.type = set(batchSize, value)
  def setDevice(value: String): this.type = set(device, value)
  def setModelName(value: String): this.type = {
    models = TrieMap.empty
    set(modelName, value)
  }

  /** The predictor output that this stage uses, and how that becomes `outputCol`. */
  private[stages] def output: String
  private[stages] def convert(value: Column): Column
  private[stages] def outputField: StructField =
    new AttributeGroup($(outputCol), width).toStructField()
  private[stages] def adjust(score: Score, spark: SparkSession): Score

  /** What each name stood for when first used. A fitted pipeline must keep its features. */
  @transient private var models = TrieMap.empty[String, StoredModel]

  private[stages] def model: StoredModel = {
    if (models == null) models = TrieMap.empty
    require(isSet(modelName), s"Set modelName on $uid.")
    models.getOrElseUpdate($(modelName), Models.resolve($(modelName)))
  }

  private[stages] def restore(
      defaults: ParamMap,
      values: ParamMap,
      saved: Option[StoredModel]
  ): Unit = {
    setDefault(defaults.toSeq: _*)
    values.toSeq.foreach(set(_))
    saved.foreach(models($(modelName)) = _)
  }

  /** A graph need not state its output's size, so this runs it on one pixel. */
  private def width: Int = ImageStage.widths.getOrElseUpdate(
    (model.id, output), {
      val score = Score.checked(model, Some(Seq(output)), false, 0, "cpu")
      val result = Direct.predict(score, Seq(Decoded(1, 1, 1, Array[Byte](0)))).head
      result.asInstanceOf[scala.collection.Seq[_]].size
    }
  )

  override def transformSchema(schema: StructType): StructType = {
    require(isSet(inputCol), s"Set inputCol on $uid.")
    val input = ImageStage.typeOf(schema, $(inputCol)).getOrElse {
      throw new IllegalArgumentException(
        s"There is no column ${$(inputCol)}, only: ${schema.fieldNames.mkString(", ")}."
      )
    }
    require(
      Values.imageReader(input).nonEmpty,
      s"An image is a binary column or Spark's image struct, but ${$(inputCol)} is ${input.simpleString}."
    )
    val added =
      outputField.copy(nullable = true) +: get(errorCol).map(StructField(_, StringType)).toList
    added.foldLeft(schema) { (all, field) =>
      require(
        !all.exists(_.name.equalsIgnoreCase(field.name)),
        s"The column ${field.name} already exists."
      )
      all.add(field)
    }
  }

  override def transform(dataset: Dataset[_]): DataFrame = {
    val field = transformSchema(dataset.schema, logging = true)($(outputCol))
    val score = Score.checked(model, Some(Seq(output, "error")), true, $(batchSize), $(device))
    val image = col($(inputCol))
    val result = Expressions.call(adjust(score, dataset.sparkSession), image)
    val (value, error) = (result(output), result("error"))
    val checked =
      if ($(handleInvalid) != "error") value
      else {
        val names = Seq(s"${$(inputCol)}.origin", "path")
          .filter(ImageStage.typeOf(dataset.schema, _).contains(StringType))
        val message = concat(
          lit(s"$uid cannot read "),
          coalesce(names.map(col) :+ lit("an image"): _*),
          lit(": "),
          coalesce(error, lit("it is null")),
          lit(". Set handleInvalid to skip or keep to go on without it.")
        )
        when(value.isNull, raise_error(message)).otherwise(value)
      }
    // Not `isNotNull`, which Spark tests last: a later filter on a prediction would meet the null.
    val rows = if ($(handleInvalid) == "skip") dataset.where(size(value) > 0) else dataset
    val added = when(checked.isNotNull, convert(checked)).as(field.name, field.metadata)
    rows.select(Seq(col("*"), added) ++ get(errorCol).map(error.as(_: String)): _*)
  }

  private[stages] def copied[T <: ImageStage](extra: ParamMap): T = {
    val that = defaultCopy[T](extra)
    (that: ImageStage).models = models
    that
  }

  def write: MLWriter = new StageWriter(this)
}

private[stages] object ImageStage {
  private val widths = TrieMap.empty[(String, String), Int]

  private def typeOf(schema: StructType, column: String): Option[DataType] =
    column.split('.').foldLeft(Option[DataType](schema)) {
      case (Some(struct: StructType), name) =>
        struct.find(_.name.equalsIgnoreCase(name)).map(_.dataType)
      case _ => None
    }
}
