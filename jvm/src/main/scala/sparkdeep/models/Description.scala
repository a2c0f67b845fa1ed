package sparkdeep.models

import java.nio.file.Path

import scala.collection.mutable

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.{DeserializationFeature, JsonNode, ObjectMapper}

import sparkdeep.ModelException

/** How an upright RGB image becomes the model's input. */
final case class Preprocessing(
    height: Int,
    width: Int,
    interpolation: String,
    cropPct: Double,
    cropMode: String,
    cropRounding: String,
    mean: Seq[Double],
    std: Seq[Double],
    layout: String,
    channelOrder: String
)

/** How a text becomes the model's input, and its tokens' features the text's. */
final case class Tokenizing(tokenizer: String, maxLength: Int, pooling: String)

/**
 * `sparkdeep.json`: what a model takes and gives. `docs/models.md` defines the format.
 *
 * @param input `image`, which has `preprocessing`; `text`, which has `tokenizing`; or `tensor`
 */
final case class Description(
    input: String,
    preprocessing: Option[Preprocessing] = None,
    tokenizing: Option[Tokenizing] = None,
    scores: Option[String] = None,
    features: Option[String] = None,
    activation: String = "none",
    normalize: Boolean = false,
    labels: IndexedSeq[String] = Vector.empty,
    sparseInputs: Seq[String] = Nil
) {

  /** What a predictor can ask of an image or text model. */
  def outputs: Seq[String] =
    scores.toList.flatMap(_ => Seq("labels", "scores")) ++ features.map(_ => "features") :+ "error"
}

object Description {
  val FormatVersion: Int = 1
  val File: String = "sparkdeep.json"
  val Graph: String = "model.onnx"
  val SparseGraph: String = "sparse.onnx"

  /** The description of a graph that came with none. */
  val Bare: String = "{\"format_version\": 1, \"input\": \"tensor\"}\n"

  private val MaxInputSide = 4096
  private val MaxTokens = 32768

  private[models] val json: ObjectMapper =
    new ObjectMapper()
      .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
      .enable(DeserializationFeature.FAIL_ON_READING_DUP_TREE_KEY)

  private[models] def items(array: JsonNode): Vector[JsonNode] =
    Vector.tabulate(array.size)(array.get(_: Int))

  /** The description in `folder`, of the model that the user calls `name`. */
  def read(folder: Path, name: String): Description = {
    val source = s"$File of $name"
    val fields =
      try new Fields(json.readTree(folder.resolve(File).toFile), source, "")
      catch {
        case e: JsonProcessingException =>
          throw new ModelException(s"$source is not valid JSON: ${e.getMessage}")
      }
    val version = fields.need("format_version", "a whole number")(v => v.isInt && v.asInt > 0).asInt
    if (version > FormatVersion)
      fields.fail(s"format version $version needs a newer sparkdeep; upgrade it")
    val input = fields.choice("input", Seq("image", "text", "tensor"), None)
    fields.text("license")
    val result = input match {
      case "tensor" => Description(input, sparseInputs = fields.texts("sparse_inputs"))
      case "text"   => outputs(fields, Description(input, tokenizing = Some(tokenizing(fields))))
      case _        =>
        val steps = fields.need("preprocessing", "an object")(_ => true)
        val rule = preprocessing(new Fields(steps, source, "preprocessing."))
        outputs(fields, Description(input, Some(rule)))
    }
    fields.finish()
    if (input != "tensor" && result.scores.isEmpty && result.features.isEmpty)
      fields.fail("'scores' or 'features' must name an output of the graph")
    result
  }

  private def outputs(fields: Fields, inputs: Description): Description = {
    val scores = fields.text("scores")
    inputs.copy(
      scores = scores,
      features = fields.text("features"),
      activation = fields.choice(
        "activation",
        Seq("softmax", "sigmoid", "none"),
        if (scores.isEmpty) Some("none") else None
      ),
      normalize = fields.get("normalize", "true or false")(_.isBoolean).exists(_.asBoolean),
      labels = fields.texts("labels")
    )
  }

  private def tokenizing(fields: Fields): Tokenizing = Tokenizing(
    fields
      .get("tokenizer", "the name of a file in the folder") { v =>
        v.isTextual && v.asText.matches("\\w[\\w.-]*")
      }
      .fold("tokenizer.json")(_.asText),
    fields
      .need("max_length", s"a whole number from 8 to $MaxTokens") { v =>
        v.isInt && v.asInt >= 8 && v.asInt <= MaxTokens
      }
      .asInt,
    fields.choice("pooling", Seq("none", "mean", "cls"), Some("none"))
  )

  private def preprocessing(fields: Fields): Preprocessing = {
    def three(valid: JsonNode => Boolean)(v: JsonNode): Boolean =
      v.isArray && v.size == 3 && items(v).forall(valid)
    val size = fields.need("input_size", s"[3, height, width], with sides up to $MaxInputSide") {
      v => three(n => n.isInt && n.asInt > 0 && n.asInt <= MaxInputSide)(v) && v.get(0).asInt == 3
    }
    val result = Preprocessing(
      size.get(1).asInt,
      size.get(2).asInt,
      fields.choice("interpolation", Seq("bilinear", "bicubic"), None),
      fields
        .need("crop_pct", "a number from 0.25 to 1") { v =>
          v.isNumber && v.asDouble >= 0.25 && v.asDouble <= 1
        }
        .asDouble,
      fields.choice("crop_mode", Seq("center", "squash"), Some("center")),
      fields.choice("crop_rounding", Seq("nearest", "down"), Some("nearest")),
      items(fields.need("mean", "three numbers")(three(_.isNumber))).map(_.asDouble),
      items(fields.need("std", "three positive numbers")(three(n => n.isNumber && n.asDouble > 0)))
        .map(_.asDouble),
      fields.choice("layout", Seq("NCHW", "NHWC"), Some("NCHW")),
      fields.choice("channel_order", Seq("RGB", "BGR"), Some("RGB"))
    )
    fields.finish()
    result
  }

  /** A JSON object that is read field by field, and must then have none left. */
  private final class Fields(node: JsonNode, source: String, prefix: String) {
    private val known = mutable.Buffer.empty[String]
    if (!node.isObject)
      fail(s"${if (prefix.isEmpty) "the file" else prefix.init} must be a JSON object")

    def fail(problem: String): Nothing = throw new ModelException(s"$source: $problem.")

    def get(name: String, expected: String)(valid: JsonNode => Boolean): Option[JsonNode] = {
      known += name
      val value = Option(node.get(name)).filterNot(_.isNull)
      for (v <- value if !valid(v))
        fail(s"'$prefix$name' must be $expected, not ${v.toString.take(80)}")
      value
    }

    def need(name: String, expected: String)(valid: JsonNode => Boolean): JsonNode =
      get(name, expected)(valid).getOrElse(missing(name, expected))

    def choice(name: String, options: Seq[String], default: Option[String]): String = {
      val expected = s"one of ${options.mkString(", ")}"
      val value = get(name, expected)(v => options.contains(v.textValue)).map(_.asText)
      value.orElse(default).getOrElse(missing(name, expected))
    }

    def text(name: String): Option[String] =
      get(name, "a string")(v => v.isTextual && v.asText.nonEmpty).map(_.asText)

    def texts(name: String): Vector[String] =
      get(name, "a list of strings")(v => v.isArray && items(v).forall(_.isTextual))
        .fold(Vector.empty[String])(items(_).map(_.asText))

    def finish(): Unit = node.fieldNames.forEachRemaining { name =>
      if (!known.contains(name))
        fail(s"unknown field '$prefix$name'; the fields are ${known.mkString(", ")}")
    }

    private def missing(name: String, expected: String): Nothing =
      fail(s"'$prefix$name' is missing; it must be $expected")
  }
}
