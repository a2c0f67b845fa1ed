package sparkdeep.bridge

import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import org.apache.spark.sql.SparkSession

import sparkdeep.execution._
import sparkdeep.models.StoredModel

/** Reads what Python's `RowFunction.to_json` writes. `findModel` is given the model's fields. */
private[bridge] final class FunctionJson(spark: SparkSession, findModel: JsonNode => StoredModel) {
  import FunctionJson.{json, texts}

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
      case "chunk_text"    =>
        val files = new ShippedModel(findModel(fields.get("model")))
        ChunkText(
          files,
          texts(fields.at("/options/prompts")),
          option("max_tokens"),
          option("overlap")
        )
      case "image_error" => ImageError
      case "thumbnail"   => Thumbnail(option("width"), option("height"), option("max_whole_bytes"))
    }
  }

  private def modelFunction(fields: JsonNode): RowFunction = {
    val model = findModel(fields.get("model"))
    val outputs = texts(fields.get("outputs"))
    val options = Map.newBuilder[String, Any]
    fields.get("options").fieldNames.forEachRemaining { name =>
      val value = fields.get("options").get(name)
      options += name -> (if (value.isArray) texts(value)
                          else json.treeToValue(value, classOf[AnyRef]))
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

  private def texts(list: JsonNode): Seq[String] =
    json.treeToValue(list, classOf[Array[String]]).toVector
}
