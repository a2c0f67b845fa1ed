package sparkdeep.models

import scala.language.implicitConversions

/** A catalog model. It serves as `model` wherever a name does. */
final case class CatalogEntry(
    name: String,
    input: String,
    task: String,
    dataset: String,
    layers: Int,
    features: Int,
    license: String,
    repository: String,
    revision: String,
    sha256: String,
    bytes: Long,
    tokenizerSha256: String = null // Of a tokenizer that is too large for the package.
)

object CatalogEntry {
  implicit def modelName(entry: CatalogEntry): String = entry.name
}

/** The pretrained models that sparkdeep knows by name. */
private[sparkdeep] object Catalog {
  val Weights: String = "model.safetensors"
  private val Tokenizer = "tokenizer.json"

  lazy val entries: Seq[CatalogEntry] =
    Description.items(Description.json.readTree(resource("catalog/catalog.json"))).map { e =>
      CatalogEntry(
        e.get("name").asText,
        e.get("input").asText,
        e.get("task").asText,
        e.get("dataset").asText,
        e.get("layers").asInt,
        e.get("features").asInt,
        e.get("license").asText,
        e.get("repository").asText,
        e.get("revision").asText,
        e.get("sha256").asText,
        e.get("bytes").asLong,
        e.path("tokenizer_sha256").textValue
      )
    }

  def find(name: String): Option[CatalogEntry] = entries.find(_.name.equalsIgnoreCase(name))

  /** The files of an entry that the package holds. */
  def files(entry: CatalogEntry): Seq[String] =
    Seq(Description.Graph, Description.File) ++ (
      if (entry.task == "image-text") Seq(Tokenizer, Description.TextGraph)
      else if (entry.input == "text" && entry.tokenizerSha256 == null) Seq(Tokenizer)
      else Nil
    )

  /** The files that come from the publisher, and their hashes. */
  def downloads(entry: CatalogEntry): Seq[(String, String)] =
    (Weights -> entry.sha256) :: Option(entry.tokenizerSha256).toList.map(Tokenizer -> _)

  def resource(path: String): Array[Byte] = {
    val stream = getClass.getResourceAsStream(s"/sparkdeep/$path")
    try stream.readAllBytes()
    finally stream.close()
  }
}
