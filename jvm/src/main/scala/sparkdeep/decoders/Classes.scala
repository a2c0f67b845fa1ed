package sparkdeep.decoders

import org.apache.spark.sql.types._

import sparkdeep.ModelException
import sparkdeep.models.{Constants, StoredModel}
import sparkdeep.runtime.{Dense, LoadedModel}

/** The graph's output that has the classes' scores. They are the model's own, or else the user's. */
private final case class Scores(tensor: String, ownLabels: Option[Seq[String]]) {
  def labels(model: LoadedModel): Seq[String] = ownLabels.getOrElse(Classes.labels(model))

  def probabilities(row: Dense, model: LoadedModel): Array[Float] = {
    val count = labels(model).size
    if (count > 0 && row.size != count)
      throw new ModelException(s"${model.name} gives ${row.size} scores, but has $count labels.")
    val activation =
      if (ownLabels.isEmpty) model.description.text("activation")
      else if (count > 1) "softmax"
      else "sigmoid"
    Classes.activate(row.floats, activation)
  }
}

/** `scores`: each class's probability. */
private final case class Probabilities(scores: Scores) extends Decoder {
  def tensors: Seq[String] = Seq(scores.tensor)
  def dataType: DataType = ArrayType(FloatType)

  def open(model: LoadedModel): (Array[Dense], Any) => Any =
    (outputs, _) => SparkValues.floats(scores.probabilities(outputs(0), model))
}

/** `relevance`: the only score of a model of pairs. */
private final case class Relevance(scores: Scores) extends Decoder {
  def tensors: Seq[String] = Seq(scores.tensor)
  def dataType: DataType = FloatType

  def open(model: LoadedModel): (Array[Dense], Any) => Any =
    (outputs, _) => scores.probabilities(outputs(0), model).head
}

/** `labels`: the `topK` likeliest classes. */
private final case class TopClasses(scores: Scores, topK: Int) extends Decoder {
  require(topK > 0, s"topK must be 1 or more, not $topK.")

  def tensors: Seq[String] = Seq(scores.tensor)
  def dataType: DataType = ArrayType(Classes.Fields)

  def open(model: LoadedModel): (Array[Dense], Any) => Any = (outputs, _) => {
    val (chances, labels) = (scores.probabilities(outputs(0), model), scores.labels(model))
    SparkValues.array(Classes.top(chances, topK).toSeq.map { index =>
      SparkValues.struct(index, Classes.label(index, labels), chances(index))
    })
  }
}

/** The decoders of a score for each class. */
private[sparkdeep] object Classes {
  val DefaultTopK: Int = Constants("classes.top_k")

  private[decoders] val Fields: StructType = new StructType()
    .add("index", IntegerType)
    .add("label", StringType)
    .add("probability", FloatType)

  def offered(model: StoredModel, options: Decoder.Options): Seq[(String, Decoder)] =
    model.description.optionalText("scores").toList.flatMap { tensor =>
      val topK = options.getOrElse("top_k", DefaultTopK).asInstanceOf[Int]
      val scores = Scores(tensor, options.get("labels").map(_.asInstanceOf[Seq[String]]))
      if (isReranker(model)) Seq("relevance" -> Relevance(scores))
      else Seq("labels" -> TopClasses(scores, topK), "scores" -> Probabilities(scores))
    }

  def isReranker(model: StoredModel): Boolean =
    model.description.input == "pair" && model.description.texts("labels").size == 1

  /** A class that has no name is named by its index. */
  private[decoders] def label(index: Int, labels: Seq[String]): Any =
    SparkValues.string(labels.applyOrElse(index, (_: Int).toString))

  private[decoders] def labels(model: LoadedModel): Vector[String] =
    model.part("labels")(model.description.texts("labels"))

  private[decoders] def activate(scores: Array[Float], activation: String): Array[Float] =
    activation match {
      case "softmax" =>
        var top = Float.NegativeInfinity
        for (i <- scores.indices) top = math.max(top, scores(i))
        val powers = new Array[Double](scores.length)
        var total = 0.0
        for (i <- scores.indices) {
          powers(i) = math.exp(scores(i).toDouble - top)
          total += powers(i)
        }
        Decoder.tabulate(scores.length)(powers(_) / total)
      case "sigmoid" =>
        Decoder.tabulate(scores.length)(i => 1 / (1 + math.exp(-scores(i).toDouble)))
      case _ => scores
    }

  /** The indices of the `k` highest scores: best first, ties by index, NaN last. */
  def top(scores: Array[Float], k: Int): Array[Int] = {
    def beats(a: Int, b: Int): Boolean =
      scores(a) > scores(b) || java.lang.Float.isNaN(scores(b)) && !java.lang.Float.isNaN(scores(a))
    if (k > 32) Array.range(0, scores.length).sortWith(beats).take(k)
    else {
      val best = new Array[Int](k.min(scores.length))
      for (index <- scores.indices) {
        var place = math.min(index, best.length)
        while (place > 0 && beats(index, best(place - 1))) {
          if (place < best.length) best(place) = best(place - 1)
          place -= 1
        }
        if (place < best.length) best(place) = index
      }
      best
    }
  }
}
