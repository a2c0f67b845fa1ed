package sparkdeep.decoders

import org.apache.spark.sql.types._

import sparkdeep.ModelException
import sparkdeep.models.{Constants, StoredModel}
import sparkdeep.runtime.{Dense, LoadedModel}

/** `scores`: each class's probability. */
private final case class Probabilities(tensor: String) extends Decoder {
  def tensors: Seq[String] = Seq(tensor)
  def dataType: DataType = ArrayType(FloatType)

  def open(model: LoadedModel): (Array[Dense], Any) => Any =
    (outputs, _) => SparkValues.floats(Classes.probabilities(outputs(0), model))
}

/** `labels`: the `topK` likeliest classes. */
private final case class TopClasses(tensor: String, topK: Int) extends Decoder {
  require(topK > 0, s"topK must be 1 or more, not $topK.")

  def tensors: Seq[String] = Seq(tensor)
  def dataType: DataType = ArrayType(Classes.Fields)

  def open(model: LoadedModel): (Array[Dense], Any) => Any = (outputs, _) => {
    val chances = Classes.probabilities(outputs(0), model)
    SparkValues.array(Classes.top(chances, topK).toSeq.map { index =>
      SparkValues.struct(index, Classes.label(index, model), chances(index))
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
      Seq("labels" -> TopClasses(tensor, topK), "scores" -> Probabilities(tensor))
    }

  /** A class that has no name is named by its index. */
  private[decoders] def label(index: Int, model: LoadedModel): Any =
    SparkValues.string(labels(model).applyOrElse(index, (_: Int).toString))

  private def labels(model: LoadedModel): Vector[String] =
    model.part("labels")(model.description.texts("labels"))

  private[decoders] def probabilities(row: Dense, model: LoadedModel): Array[Float] = {
    val count = labels(model).size
    if (count > 0 && row.size != count)
      throw new ModelException(s"${model.name} gives ${row.size} scores, but has $count labels.")
    activate(Decoder.floatsOf(row), model.description.text("activation"))
  }

  private def activate(scores: Array[Float], activation: String): Array[Float] = activation match {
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
    case "sigmoid" => Decoder.tabulate(scores.length)(i => 1 / (1 + math.exp(-scores(i).toDouble)))
    case _         => scores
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
