package sparkdeep.execution

import org.apache.spark.sql.types.{DataType, StringType, StructField, StructType}

import sparkdeep.ModelException
import sparkdeep.decoders.{Classes, Decoder, SparkValues, Truncated}
import sparkdeep.encoders.{EncodedBatch, Encoder}
import sparkdeep.models.{Description, StoredModel}
import sparkdeep.runtime.{BatchStats, Dense, LoadedModel, Signature}

/**
 * The one way through every model:
 * {{{
 * columns --(encoder)--> tensors --(graph)--> tensors --(a decoder for each output)--> values
 * }}}
 * It gives `outputs` as a struct, or the only one as it is. An unreadable row gives a null, unless
 * `error`, which has no decoder, is among the outputs to say why.
 */
private[sparkdeep] final case class Inference(
    encoder: Encoder,
    outputs: Seq[(String, Option[Decoder])],
    asStruct: Boolean
) {
  private val tensors = outputs.flatMap(_._2.toList).flatMap(_.tensors).distinct

  val dataType: DataType = {
    val fields = outputs.map { case (name, decoder) =>
      StructField(name, decoder.fold[DataType](StringType)(_.dataType))
    }
    if (asStruct) StructType(fields) else fields.head.dataType
  }

  /** Spark's internal value for each of the `count` rows of a batch. `batchSize` may be 0. */
  def run(
      count: Int,
      batch: EncodedBatch,
      batchSize: Int,
      model: LoadedModel,
      stats: BatchStats
  ): Array[Any] = {
    val results = new Array[Any](count)
    for ((row, reason) <- batch.unreadable if outputs.exists(_._2.isEmpty))
      results(row) = value(outputs.map(o => if (o._2.isEmpty) SparkValues.string(reason) else null))
    val decode = decoderOfRows(model)
    val parts = Pool.idleThreads.map(batch.groups.filter(_.rows.nonEmpty)) { group =>
      val size = group.rows.size
      val limit = if (batchSize > 0) group.rowsPerRun.min(batchSize) else group.rowsPerRun
      val found =
        if (tensors.isEmpty) Vector.fill(size)(Array.empty[Dense])
        else stats.modelling(size)(group.graph.run(size, group.feeds, tensors, limit))
      if (encoder.join.nonEmpty)
        (0 until size).map(i => new Part(group.rows(i), group.parts(i), found(i), group.notes(i)))
      else {
        for (i <- 0 until size) results(group.rows(i)) = decode(found(i), group.notes(i))
        Nil
      }
    }
    for (join <- encoder.join; (row, own) <- parts.flatten.groupBy(_.row)) {
      val (inOrder, note) = (own.sortBy(_.index), own.head.note)
      results(row) =
        decode(Array.tabulate(tensors.size)(i => join(inOrder.map(_.outputs(i)), note)), note)
    }
    for ((row, first) <- batch.repeats) results(row) = results(first)
    results
  }

  private def value(fields: Seq[Any]): Any =
    if (asStruct) SparkValues.struct(fields: _*) else fields.head

  private def decoderOfRows(model: LoadedModel): (Array[Dense], Any) => Any = {
    val fields = outputs.map(_._2).map {
      case None                                        => (_: Array[Dense], _: Any) => null
      case Some(decoder) if decoder.tensors == tensors => decoder.open(model)
      case Some(decoder)                               =>
        val (decode, places) =
          (decoder.open(model), decoder.tensors.map(tensors.indexOf(_)).toArray)
        (found: Array[Dense], note: Any) => decode(places.map(found(_)), note)
    }
    if (asStruct) (found, note) => value(fields.map(_(found, note))) else fields.head
  }
}

/** The graph's outputs for one part of a row. */
private final class Part(val row: Int, val index: Int, val outputs: Array[Dense], val note: Any)

private[sparkdeep] object Inference {

  /** No `names` means the model's only output, or else a struct of all. */
  def of(
      model: StoredModel,
      names: Option[Seq[String]],
      asStruct: Boolean,
      options: Decoder.Options
  ): Inference = {
    val (encoder, decoders) = (Encoder.of(model, options), Decoder.all(model, options))
    val known = (decoders.map(_._1) ++ Seq("error").filter(_ => encoder.mayFindRowsUnreadable))
      .sortBy(_ == Truncated.Name)
    val wanted = names.getOrElse(known).toVector
    require(wanted.nonEmpty && wanted.distinct == wanted, "outputs must name each output once.")
    for (name <- wanted if !known.contains(name))
      throw new ModelException(
        s"${model.name} has no output '$name'. It has: ${known.mkString(", ")}." +
          advice(name, model)
      )
    val outputs = wanted.map(name => name -> decoders.toMap.get(name))
    Inference(encoder, outputs, if (names.isEmpty) wanted.size > 1 else asStruct)
  }

  /** What to do about an output that the model lacks. */
  private def advice(output: String, model: StoredModel): String =
    if (model.description.optionalText("objects").nonEmpty) " It is a detector: use Detector."
    else if (model.description.optionalText("spans").nonEmpty) " It tags words: use Tagger."
    else if (Classes.isReranker(model)) " It scores pairs of texts: use Reranker."
    else if (model.textTower.nonEmpty && Set("labels", "scores")(output))
      " It has no classes of its own: give yours to Classifier, as labels."
    else if (output == "objects") " Detector needs a model that finds objects, such as DETR."
    else if (output == "spans") " Tagger needs a model that tags words, such as BERT-NER."
    else if (output == "relevance")
      " Reranker needs a model with one score for a pair, such as MiniLM-MSMARCO."
    else ""

  /** `model`, if its graph loads, and takes and gives what its description says. */
  def checked(model: StoredModel): StoredModel = {
    val (description, signature) = (model.description, Signature.of(model))
    def mismatch(problem: String): Nothing =
      throw new ModelException(s"${model.name} does not match its ${Description.File}: $problem.")
    for (needed <- Encoder.of(model, Map.empty).needsOfGraph(description, signature)) {
      val inputs = signature.inputs.map(input => s"${input.name}: $input").mkString(" and ")
      mismatch(s"it must take $needed, but takes $inputs")
    }
    val usable = signature.outputs.filter(_.element.isFloating).map(_.name)
    for (
      field <- Description.outputFields; name <- description.optionalText(field)
      if !usable.contains(name)
    )
      mismatch(s"it has no float output '$name', only: ${usable.mkString(", ")}")
    val has = Description.outputFields.flatMap(description.optionalText(_).toList)
    val labels = description.texts("labels")
    if (description.optionalText("spans").nonEmpty && (has.size > 1 || labels.isEmpty))
      mismatch("a tagger must have labels, and give only spans")
    if (description.optionalNumber("entailment").exists(_ >= labels.size))
      mismatch("entailment must be the index of one of its labels")
    for (tower <- model.textTower) {
      val isShared =
        Seq(description, tower.description).forall(_.optionalText("features").toList == has)
      if (!isShared || tower.description.text("pooling") != "none")
        mismatch("both towers must give only features, by one name")
      checked(tower)
    }
    model
  }
}
