package sparkdeep.decoders

import org.apache.spark.sql.types._

import sparkdeep.ModelException
import sparkdeep.models.StoredModel
import sparkdeep.runtime.{Dense, LoadedModel}
import sparkdeep.runtime.text.Words

/**
 * `spans`: what a tagger found in a text, as transformers' pipeline groups words into entities. A row has
 * each word's score for each class. Neighbours of one kind make a span, unless the second's label starts
 * with `B-`. A span's probability is the mean of its words'.
 */
private final case class Spans(tensor: String) extends Decoder {
  def tensors: Seq[String] = Seq(tensor)
  def dataType: DataType = ArrayType(
    new StructType()
      .add("label", StringType)
      .add("text", StringType)
      .add("start", IntegerType)
      .add("end", IntegerType)
      .add("probability", FloatType)
  )

  def open(model: LoadedModel): (Array[Dense], Any) => Any = {
    val labels = Classes.labels(model)
    val kinds = labels.map(_.replaceFirst("^[BI]-", ""))
    val names = labels.map(_.split("-", 2).last)
    (outputs, note) => {
      if (outputs(0).shape.last != labels.size)
        throw new ModelException(
          s"${model.name} must give each token a score for each of its labels."
        )
      val (words, all) = (note.asInstanceOf[Words], outputs(0).floats)
      def scores(word: Int) = all.slice(word * labels.size, (word + 1) * labels.size)
      val best = Array.tabulate(words.starts.length)(word => Classes.top(scores(word), 1).head)
      val firsts = Array.range(0, best.length).filter { word =>
        word == 0 || labels(best(word)).startsWith("B-") || kinds(best(word)) != kinds(
          best(word - 1)
        )
      } :+ best.length
      SparkValues.array(
        for (i <- 0 until firsts.length - 1 if names(best(firsts(i))) != "O") yield {
          val own = firsts(i) until firsts(i + 1)
          val (start, end) = (words.starts(own.head), words.ends(own.last))
          val chances =
            own.map(word => Classes.activate(scores(word), "softmax")(best(word)).toDouble)
          SparkValues.struct(
            SparkValues.string(names(best(own.head))),
            SparkValues.string(words.text.slice(start, end)),
            start,
            end,
            (chances.sum / own.size).toFloat
          )
        }
      )
    }
  }
}

private object Spans {
  def offered(model: StoredModel): Seq[(String, Decoder)] =
    model.description.optionalText("spans").toList.map("spans" -> Spans(_))
}
