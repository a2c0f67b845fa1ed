package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types._

import sparkdeep.ModelException
import sparkdeep.execution.catalyst.Values
import sparkdeep.models.{Description, StoredModel}
import sparkdeep.runtime.{FeatureCache, ImageModel, RawOutputs, Scores, SharedCache, Tally}
import sparkdeep.runtime.image.Image

/**
 * What every predictor does: run a model and give `outputs`, as a struct or as the only value.
 *
 * An unreadable image gives a null, unless `error` is among the outputs to say why. With
 * `cacheBytes`, features are remembered, and the outputs may be only `features` and `error`.
 */
private[sparkdeep] final case class Score(
    model: ShippedModel,
    outputs: Seq[String],
    asStruct: Boolean,
    topK: Int,
    normalize: Boolean,
    batchSize: Int,
    device: String,
    cacheBytes: Long = 0
) extends ImageFunction {
  import Score._

  def name: String = model.name

  def dataType: DataType =
    if (asStruct) StructType(outputs.map(output => StructField(output, Types(output))))
    else Types(outputs.head)

  def open(task: Option[TaskContext]): Worker = {
    val assigned = task.flatMap(_.resources().get("gpu")).flatMap(_.addresses.headOption)
    val gpu = device match {
      case "cpu" => None
      case "gpu" => Some(assigned.fold(0)(_.toInt))
      case _     => assigned.map(_.toInt)
    }
    def lease(): loaded.Lease = loaded.lease(model.id -> gpu)(new ImageModel(model.stored, gpu))
    val held = lease()
    new Worker {
      override val batchSize: Int =
        if (Score.this.batchSize > 0) Score.this.batchSize
        else if (gpu.isEmpty) CpuBatch
        else GpuBatch

      def run(images: Seq[Image], tally: Tally): Seq[Any] = {
        val own = lease() // The task may end, and give up `held`, while this batch runs.
        try {
          val results =
            if (cacheBytes == 0) own.value.run(images, tally)
            else
              FeatureCache.shared.through(s"${model.id} $gpu", images, cacheBytes)(
                own.value.run(_, tally)
              )
          results.map(value(_, own.value.description))
        } finally {
          own.close()
          FailureLog(name, tally)
        }
      }

      override def close(): Unit = held.close()
    }
  }

  private def value(result: Either[String, RawOutputs], description: Description): Any = {
    val fields = result match {
      case Left(reason) =>
        outputs.map(output => if (output == "error") Values.string(reason) else null)
      case Right(raw) =>
        lazy val scores = Scores.activate(raw.scores, description.activation)
        outputs.map {
          case "labels" =>
            Values.array(Scores.top(scores, topK).toSeq.map { index =>
              val label = description.labels.applyOrElse(index, (_: Int).toString)
              Values.struct(index, Values.string(label), scores(index))
            })
          case "scores"   => Values.floats(scores)
          case "features" =>
            Values.floats(if (normalize) Scores.unit(raw.features) else raw.features)
          case _ => null
        }
    }
    if (!asStruct) fields.head
    else if (result.isLeft && !outputs.contains("error")) null
    else Values.struct(fields: _*)
  }
}

private[sparkdeep] object Score {
  val DefaultTopK: Int = 5
  private val CpuBatch = 4
  private val GpuBatch = 64

  private val loaded = new SharedCache[(String, Option[Int]), ImageModel](capacity = 4)

  private val Types: Map[String, DataType] = Map(
    "labels" -> ArrayType(
      new StructType()
        .add("index", IntegerType)
        .add("label", StringType)
        .add("probability", FloatType)
    ),
    "scores" -> ArrayType(FloatType),
    "features" -> ArrayType(FloatType),
    "error" -> StringType
  )

  /** Checks a predictor's options. No `outputs` means all of the model's. */
  def checked(
      model: => StoredModel,
      outputs: Option[Seq[String]],
      asStruct: Boolean,
      batchSize: Int,
      device: String,
      topK: Int = DefaultTopK,
      normalize: Option[Boolean] = None
  ): Score = {
    require(topK > 0, s"topK must be 1 or more, not $topK.")
    require(batchSize >= 0, s"batchSize must be 1 or more, or 0 to have it chosen, not $batchSize.")
    require(Set("auto", "cpu", "gpu")(device), s"device must be auto, cpu or gpu, not $device.")
    val stored = model
    val known = stored.description.outputs
    val names = outputs.getOrElse(known).toVector
    require(names.nonEmpty && names.distinct == names, "outputs must name each output once.")
    for (name <- names if !known.contains(name))
      throw new ModelException(
        s"${stored.name} has no output '$name'. It has: ${known.mkString(", ")}."
      )
    val unit = normalize.getOrElse(stored.description.normalize)
    Score(new ShippedModel(stored), names, asStruct, topK, unit, batchSize, device)
  }
}
