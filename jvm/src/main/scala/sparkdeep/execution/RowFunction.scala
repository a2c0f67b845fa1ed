package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.{BinaryType, DataType}

import sparkdeep.encoders.Arguments
import sparkdeep.runtime.BatchStats

/**
 * A function of a row's values that is worth batching, and gives a null if any is null, unless it `takesNulls`.
 * Implementations are case classes: Spark takes equal functions of equal inputs for one, and runs
 * it once.
 */
private[sparkdeep] trait RowFunction extends Arguments {
  def name: String
  def dataType: DataType

  /** If so, the path of a `struct<bytes, path>` in that place is read for it. */
  def takesImageFirst: Boolean = refusal(Seq(BinaryType)).isEmpty

  /** Where its batches run. */
  def pool: Pool = Pool.Computing

  /** Prepares to run, on the thread of `task`. */
  def open(task: Option[TaskContext]): Worker[Input]

  /** Each row's key with its result, in order. Call it on the task's thread. */
  def inBatches[K](
      rows: Iterator[Item[K, Input]],
      report: (Int, BatchStats) => Unit
  ): Iterator[(K, Any)] with AutoCloseable = new Batches[K, Input](open, rows, report, pool)
}

/** A `RowFunction` that is ready to run. */
private[sparkdeep] trait Worker[-A] extends AutoCloseable {

  /** The most rows in the next batch. */
  def nextBatchSize(): Int = 1

  /** Spark's internal value for each input. Safe on any thread, and during or after `close`. */
  def run(inputs: IndexedSeq[A], stats: BatchStats): Seq[Any]

  def close(): Unit = ()
}
