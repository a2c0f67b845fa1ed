package sparkdeep.execution

import java.util.concurrent.atomic.AtomicReference

import scala.collection.concurrent.TrieMap

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.DataType

import sparkdeep.decoders.SparkValues
import sparkdeep.encoders.Pace
import sparkdeep.models.Constants
import sparkdeep.runtime.{BatchStats, FeatureCache, LoadedModel}

/** Any model. With `cacheBytes`, executors remember its results from one job to the next. */
private[sparkdeep] final case class ModelRowFunction(
    model: ShippedModel,
    inference: Inference,
    batchSize: Int,
    device: String,
    cacheBytes: Long = 0
) extends RowFunction {
  import ModelRowFunction._
  import inference.encoder

  ModelWorker.checkOptions(batchSize, device)

  type Input = inference.encoder.Input

  /** What this function's latest batch in this JVM cost. Null until one has run. */
  @transient private lazy val pace =
    paces.getOrElseUpdate((model.id, inference), new AtomicReference[Pace])

  def name: String = model.name
  def dataType: DataType = inference.dataType
  def refusal(types: Seq[DataType]): Option[String] = encoder.refusal(types)
  def reader(types: Seq[DataType]): Array[Any] => Input = encoder.reader(types)
  override def takesNulls: Boolean = encoder.takesNulls
  def fromExternal(value: Any): Input = encoder.fromExternal(value)

  def bytes(input: Input): Long = {
    val latest = pace.get
    encoder.bytes(input) + (if (latest == null) 0 else latest.resultBytes)
  }

  /**
   * On a GPU, rows that shrink as they are prepared pass through two pools: small batches of them keep
   * the cores busy, and the GPU's batches are full whatever the size of the files.
   */
  override def inBatches[K](
      rows: Iterator[Item[K, Input]],
      report: (Int, BatchStats) => Unit
  ): Iterator[(K, Any)] with AutoCloseable =
    encoder.preparation.filter(_ =>
      ModelWorker.gpu(device, Option(TaskContext.get())).nonEmpty
    ) match {
      case None          => super.inBatches(rows, report)
      case Some(prepare) =>
        // A key keeps the bytes that its row takes beside the input.
        val keyed = rows.map { row =>
          val otherBytes = row.bytes - (if (row.input == null) 0 else encoder.bytes(row.input))
          new Item((row.key, otherBytes), row.input, row.bytes)
        }
        val onCores =
          new Batches[(K, Long), Input](preparing(prepare), keyed, (_, stats) => report(0, stats))
        val prepared = onCores.map { case ((key, otherBytes), value) =>
          val input = value.asInstanceOf[Input]
          new Item(key, input, otherBytes + (if (input == null) 0 else encoder.bytes(input)))
        }
        new Batches[K, Input](open, prepared, report, Pool.Gpu, upstream = Some(onCores))
    }

  private def preparing(
      prepare: (Input, LoadedModel) => Input
  )(task: Option[TaskContext]): Worker[Input] =
    new OnModel(task) {
      protected def runOn(
          loaded: LoadedModel,
          rows: IndexedSeq[Input],
          stats: BatchStats
      ): Seq[Any] =
        stats.decoding(rows.map(prepare(_, loaded)))
    }

  private abstract class OnModel(task: Option[TaskContext])
      extends ModelWorker[LoadedModel, Input](
        (model.id, ModelWorker.gpu(device, task)),
        task,
        loader(model, ModelWorker.gpu(device, task))
      )

  def open(task: Option[TaskContext]): Worker[Input] = {
    val gpu = ModelWorker.gpu(device, task)
    new OnModel(task) {
      private var size = 0

      override def nextBatchSize(): Int = {
        size = Option(pace.get) match {
          case None if batchSize > 0 => batchSize.min(UnmeasuredRows)
          case None                  => UnmeasuredRows
          case _ if batchSize > 0    => batchSize
          case Some(latest)          => encoder.nextBatchSize(size, latest, gpu.nonEmpty)
        }
        size
      }

      protected def runOn(
          loaded: LoadedModel,
          rows: IndexedSeq[Input],
          stats: BatchStats
      ): Seq[Any] =
        if (cacheBytes == 0) compute(rows, loaded, stats)
        else {
          val scope = s"${model.id} $gpu $inference"
          val keys = rows.map(encoder.identifyingBytes(_).map(FeatureCache.key(scope, _)))
          FeatureCache.shared.through(keys, cacheBytes, SparkValues.bytes) { missed =>
            compute(missed.map(rows), loaded, stats)
          }
        }
    }
  }

  private def compute(rows: IndexedSeq[Input], loaded: LoadedModel, stats: BatchStats): Seq[Any] = {
    val start = System.nanoTime
    val batch = stats.decoding(encoder.encode(rows, loaded))
    UnreadableLog(name, batch.unreadable.values, stats)
    TruncatedLog(name, batch.truncated, stats)
    val results = inference.run(rows.size, batch, batchSize, loaded, stats)
    var resultBytes = 0L
    for (i <- results.indices) resultBytes += SparkValues.bytes(results(i))
    val nanos = System.nanoTime - start
    pace.set(Pace(nanos / rows.size + 1, encoder.bytes(rows.head) + 1, resultBytes / rows.size))
    results.toVector
  }
}

private[sparkdeep] object ModelRowFunction {
  private val UnmeasuredRows = Constants("batch.unmeasured_rows")
  private val paces = TrieMap.empty[(String, Inference), AtomicReference[Pace]]

  private def loader(model: ShippedModel, gpu: Option[Int]): () => LoadedModel =
    () => new LoadedModel(model.stored, gpu)
}
