package sparkdeep.models

import java.nio.file.Path

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.{DeserializationFeature, JsonNode, ObjectMapper}
import com.fasterxml.jackson.databind.node.ObjectNode

import sparkdeep.ModelException

/**
 * `sparkdeep.json`: what a model takes and gives, with defaults filled in. `docs/models.md` explains
 * the format. The fields of another kind of input are absent.
 */
private[sparkdeep] final class Description private (fields: JsonNode) {
  def input: String = text("input")

  def text(name: String): String = fields.required(name).asText
  def number(name: String): Double = fields.required(name).asDouble
  def flag(name: String): Boolean = fields.required(name).asBoolean
  def section(name: String): Description = new Description(fields.required(name))
  def optionalSection(name: String): Option[Description] =
    if (fields.hasNonNull(name)) Some(section(name)) else None
  def optionalText(name: String): Option[String] = Option(fields.path(name).textValue)
  def optionalNumber(name: String): Option[Double] =
    Option(fields.path(name).numberValue).map(_.doubleValue)
  def texts(name: String): Vector[String] = Description.items(fields.path(name)).map(_.asText)
  def namedTexts(name: String): Vector[(String, String)] =
    Description.names(fields.path(name)).map(key => key -> fields.get(name).get(key).asText)
  def numbers(name: String): Vector[Double] = Description.items(fields.path(name)).map(_.asDouble)
}

/**
 * The fields are defined in `description-fields.json`, against which Python checks a description too.
 * `docs/architecture.md` says how a field's rule is written.
 */
private[sparkdeep] object Description {
  val FormatVersion: Int = 1
  val File: String = "sparkdeep.json"
  val Graph: String = "model.onnx"
  val SparseGraph: String = "sparse.onnx"
  val TextGraph: String = "text.onnx" // The second tower of a model of both images and text.

  /** The description of a graph that came with none. */
  val Bare: String = "{\"format_version\": 1, \"input\": \"tensor\"}\n"

  private[models] val json: ObjectMapper =
    new ObjectMapper()
      .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
      .enable(DeserializationFeature.FAIL_ON_READING_DUP_TREE_KEY)

  private lazy val rules = json.readTree(Catalog.resource("catalog/description-fields.json"))

  /** The fields that name an output of the graph. */
  def outputFields: Seq[String] = names(rules).filter(rules.get(_).has("names_output"))

  private[models] def items(array: JsonNode): Vector[JsonNode] =
    Vector.tabulate(array.size)(array.get(_: Int))

  /** Any JSON object, with nothing checked. */
  def parse(data: Array[Byte]): Description = new Description(json.readTree(data))

  /** The description in `folder`, of the model that the user calls `name`. */
  def read(folder: Path, name: String): Description = {
    def fail(problem: String): Nothing = throw new ModelException(s"$File of $name: $problem.")
    val values =
      try json.readTree(folder.resolve(File).toFile)
      catch {
        case e: JsonProcessingException =>
          throw new ModelException(s"$File of $name is not valid JSON: ${e.getMessage}")
      }
    if (!values.isObject) fail("the file must be a JSON object")
    val version = values.path("format_version")
    if (version.isIntegralNumber && version.asDouble > FormatVersion)
      fail(s"format version $version needs a newer sparkdeep; upgrade it")
    new Description(checked(values, rules, "", fail))
  }

  /** The text of the description in `folder`, with some fields changed. A null removes one. */
  def changed(folder: Path, changes: (String, Any)*): String = {
    val values = json.readTree(folder.resolve(File).toFile).asInstanceOf[ObjectNode]
    for ((name, value) <- changes)
      if (value == null) values.remove(name) else values.putPOJO(name, value)
    json.writeValueAsString(values) + "\n"
  }

  private def names(fields: JsonNode): Vector[String] = {
    val each = fields.fieldNames
    Vector.fill(fields.size)(each.next())
  }

  private def checked(
      values: JsonNode,
      all: JsonNode,
      prefix: String,
      fail: String => Nothing
  ): JsonNode = {
    val known = names(all).filter { name =>
      Option(all.get(name).get("inputs")).forall(items(_).contains(values.get("input")))
    }
    val fields = json.createObjectNode
    for (name <- known) {
      val (rule, value) = (all.get(name), values.get(name))
      def expected = rule
        .path("expected")
        .asText(s"one of ${items(rule.path("one_of")).map(_.asText).mkString(", ")}")
      val isNeeded = !rule.has("default") || rule.has("needed_with") && values.hasNonNull(
        rule.get("needed_with").asText
      )
      fields.replace(
        name,
        if (!values.hasNonNull(name) && isNeeded)
          fail(s"'$prefix$name' is missing; it must be $expected")
        else if (!values.hasNonNull(name)) rule.get("default")
        else if (!fits(value, rule))
          fail(s"'$prefix$name' must be $expected, not ${value.toString.take(80)}")
        else if (rule.has("fields")) checked(value, rule.get("fields"), s"$prefix$name.", fail)
        else if (!rule.has("description_of")) value
        else if (value.path("input") != rule.get("description_of"))
          fail(s"'$prefix$name' must be $expected")
        else checked(value, rules, s"$prefix$name.", fail)
      )
    }
    for (name <- names(values) if !known.contains(name))
      fail(s"unknown field '$prefix$name'; the fields are ${known.mkString(", ")}")
    val outputs = outputFields.filter(known.contains)
    if (outputs.nonEmpty && !outputs.exists(fields.hasNonNull(_: String)))
      fail(s"${outputs.mkString("'", "' or '", "'")} must name an output of the graph")
    fields
  }

  private def fits(value: JsonNode, rule: JsonNode): Boolean = {
    def inRange = rule.path("minimum").asDouble(-Double.MaxValue) <= value.asDouble &&
      value.asDouble <= rule.path("maximum").asDouble(Double.MaxValue)
    def itemRules =
      Option(rule.get("positions")).fold(Vector.fill(value.size)(rule.get("items")))(items)
    rule.path("type").asText match {
      case "integer" => value.isIntegralNumber && inRange
      case "number"  => value.isNumber && inRange
      case "boolean" => value.isBoolean
      case "object"  =>
        value.isObject && Option(rule.get("values")).forall { each =>
          names(value).forall(name => fits(value.get(name), each))
        }
      case "string" =>
        value.isTextual && value.asText.matches(s"(?s)${rule.path("pattern").asText(".*")}")
      case "list" => value.isArray && items(value).corresponds(itemRules)(fits)
      case _      => items(rule.get("one_of")).contains(value)
    }
  }
}
