package sparkdeep.bridge

import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import org.apache.spark.sql.SparkSession

import sparkdeep.execution._
import sparkdeep.models.StoredModel

/** Reads what Python's `RowFunction.to_json` writes. `findModel` is given the model's fields. */
private[bridge] final class FunctionJson(spark: SparkSession, findModel: JsonNode => StoredModel) {
  import FunctionJson.json

  def model(text: String): Option[StoredModel] =
    Option(json.readTree(text).get("model")).map(findModel)

  def read(text: String): RowFunction = {
    val fields = json.readTree(text)
    def option(name: String): Int = fields.get("options").get(name).asInt
    def timeout: Double = fields.get("options").get("timeout").asDouble
    fields.get("function").asText match {
      case "model"         => modelFunction(fields)
      case "read_file"     => ReadFunction.of(spark, ReadFunction.MissingIsNull, timeout)
      case "try_read_file" => ReadFunction.of(spark, ReadFunction.GiveReasons, timeout)
      case "decode_image"  => DecodeImage
      case "crop_image"    => CropImage
      case "image_error"   => ImageError
      case "thumbnail" => Thumbnail(option("width"), option("height"), option("max_whole_bytes"))
    }
  }

  private def modelFunction(fields: JsonNode): RowFunction = {
    val model = findModel(fields.get("model"))
    val outputs = json.treeToValue(fields.get("outputs"), classOf[Array[String]]).toVector
    val options = Map.newBuilder[String, Any]
    fields.get("options").fieldNames.forEachRemaining { name =>
      options += name -> json.treeToValue(fields.get("options").get(name), classOf[AnyRef])
    }
    ModelRowFunction(
      new ShippedModel(model),
      Inference.of(model, Some(outputs), fields.get("as_struct").asBoolean, options.result()),
      fields.get("batch_size").asInt,
      fields.get("device").asText,
      fields.get("cache_bytes").asLong
    )
  }
}

private object FunctionJson {
  private val json = new ObjectMapper
}
