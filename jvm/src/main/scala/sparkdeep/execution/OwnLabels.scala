package sparkdeep.execution

import java.nio.file.{Files, Path, StandardOpenOption}

import scala.collection.concurrent.TrieMap

import org.apache.commons.codec.digest.DigestUtils.sha256Hex
import org.apache.spark.sql.catalyst.util.ArrayData

import sparkdeep.ModelException
import sparkdeep.models._
import sparkdeep.models.Description.Graph
import sparkdeep.runtime.{BatchStats, LoadedModel}

/**
 * Makes an ordinary classifier of an image-text model and the user's labels. The labels' vectors become
 * a last layer of the image tower's graph. So they are computed once, and executors get no text tower.
 * Python's `own_labels` writes the same graph.
 */
private[sparkdeep] object OwnLabels {
  private val Scores = "sparkdeep.scores"
  private val LabelsAtOnce = 256
  private val made = TrieMap.empty[String, StoredModel]

  /**
   * A model, and options with which it is a classifier of `labels`. An entailment model needs only the
   * options. `template` may be null.
   */
  def apply(
      modelName: String,
      labels: Seq[String],
      template: String
  ): (StoredModel, Map[String, Any]) = {
    require(
      labels.nonEmpty && labels.forall(label => label != null && !label.isBlank),
      "labels must be a list of one or more names, such as 'a shoe' and 'a bag'."
    )
    for (twice <- labels.diff(labels.distinct).headOption)
      throw new IllegalArgumentException(s"labels has '$twice' twice. Name each class once.")
    require(
      template == null || template.contains("{}"),
      "template needs {} where the label goes, as in 'a photo of {}'."
    )
    val model = ModelResolver.resolve(modelName)
    def sentence(usual: String) = Option(template).getOrElse(Constants.words(usual).mkString(" "))
    if (model.description.optionalNumber("entailment").isEmpty)
      (classifier(model, labels, sentence("labels.template")), Map.empty)
    else (model, Map("labels" -> labels.toVector, "template" -> sentence("labels.text_template")))
  }

  /** It is kept in the cache if the model is, whose weights it shares. */
  private def classifier(model: StoredModel, labels: Seq[String], sentence: String): StoredModel = {
    if (model.textTower.isEmpty)
      throw new ModelException(
        s"${model.name} cannot take labels of your own. That needs a model of both images and " +
          "text, such as SigLIP, or an entailment model, such as hf://facebook/bart-large-mnli."
      )
    val key = sha256Hex((model.id +: sentence +: labels).map(sha256Hex(_: String)).mkString)
    val (cache, fill) = (new Cache(sys.env, checkHashes = false), write(model, labels, sentence) _)
    if (cache.find(model.name, model.id).nonEmpty) cache.remembered(model.name, "labels", key)(fill)
    else made.getOrElseUpdate(key, Store.keep(model.name)(fill))
  }

  private def write(
      model: StoredModel,
      labels: Seq[String],
      template: String
  )(folder: Path): Unit = {
    val scale = model.description.number("label_scale").toFloat
    val vectors = embedded(model, labels.map(template.replace("{}", _))).map(_ * scale)
    val layer = Seq(
      Onnx.constant("sparkdeep.labels", vectors, Some(labels.size)),
      Onnx.node("LpNormalization", Seq(model.description.text("features")), "sparkdeep.unit"),
      Onnx.node("Transpose", Seq("sparkdeep.labels"), "sparkdeep.columns"),
      Onnx.node("MatMul", Seq("sparkdeep.unit", "sparkdeep.columns"), Scores),
      Onnx.value(Onnx.Output, Scores, "float", Seq(-1, labels.size))
    )
    val graph = GraphEdit.copyBesideWeights(model.folder.resolve(Graph), model.name, folder)
    val addition = Onnx.message(Onnx.Graph -> layer.reduce(_ concat _))
    Files.write(graph, addition.toByteArray, StandardOpenOption.APPEND)
    val own = Seq("scores" -> Scores, "activation" -> "softmax", "labels" -> labels.toArray)
    val changes = own ++ Seq("text" -> null, "label_scale" -> null)
    Files.writeString(
      folder.resolve(Description.File),
      Description.changed(model.folder, changes: _*)
    )
  }

  /** The texts' unit vectors, one after another. */
  private def embedded(model: StoredModel, texts: Seq[String]): Array[Float] = {
    val inference = Inference.of(model, Some(Seq("features")), false, Map("normalize" -> true))
    val (encoder, loaded) = (inference.encoder, new LoadedModel(model, None))
    val vectors = texts.toVector.grouped(LabelsAtOnce).flatMap { some =>
      val batch = encoder.encode(some.map(encoder.fromExternal), loaded)
      require(batch.unreadable.isEmpty, "A label has no tokens. Write it in words.")
      inference.run(some.size, batch, 0, loaded, new BatchStats).iterator
    }
    try Array.concat(vectors.map(_.asInstanceOf[ArrayData].toFloatArray()).toList: _*)
    finally loaded.close()
  }
}
