package sparkdeep.execution

import java.util.concurrent.{ExecutionException, Future}
import java.util.concurrent.atomic.AtomicReference

import org.apache.spark.TaskContext

import sparkdeep.models.Constants
import sparkdeep.runtime.BatchStats

/**
 * A row on its way through `Batches`. `input` is null if the row has no value to work on. `bytes` is
 * the heap that the key, the input and the expected result take together.
 */
private[sparkdeep] final class Item[K, +A <: AnyRef](val key: K, val input: A, val bytes: Long)

/**
 * Applies a worker to rows in one of the executor's pools, with a bounded look-ahead, and gives each key
 * with its result in the rows' order. Only the calling thread touches `rows` and calls `report`.
 *
 * It closes itself after the last row, or when its task ends. Outside a task, a caller that stops
 * early must close it. That closes `upstream` too.
 */
private[sparkdeep] final class Batches[K, A <: AnyRef](
    start: Option[TaskContext] => Worker[A],
    rows: Iterator[Item[K, A]],
    report: (Int, BatchStats) => Unit,
    pool: Pool = Pool.Computing,
    upstream: Option[AutoCloseable] = None
) extends Iterator[(K, Any)]
    with AutoCloseable {
  import Batches._

  private val task = Option(TaskContext.get())
  private val pending = new java.util.ArrayDeque[Pending[K]]
  private var worker = Option.empty[Worker[A]]
  private var ready: Iterator[(K, Any)] = Iterator.empty
  private var readyShare = Option.empty[Pool#Share]
  private var mostPending = FirstPending
  private var closed = false

  // After `coalesce`, one task reads many partitions, and keeps the listeners of all until it ends.
  // So the listener reaches this object, and its rows, only until this object is closed.
  private val whileOpen = new AtomicReference[AutoCloseable](this)

  pool.join()
  task.foreach(closeAtEnd(_, whileOpen))

  def hasNext: Boolean = ready.hasNext || {
    releaseReady()
    // One batch is allowed even if the pool has no room. Otherwise an operator whose own rows fill
    // the pool would wait for ever for the operator that feeds it.
    def mayReadAhead = pending.size < mostPending && pool.hasRoom(pending.size)
    while (!closed && (pending.isEmpty || mayReadAhead) && rows.hasNext) submit()
    mostPending = mostPending.max(pending.size + 1)
    takeOldest() match {
      case Some(batch) => ready = results(batch)
      case None        => close()
    }
    ready.hasNext
  }

  def next(): (K, Any) = {
    val row = if (hasNext) ready.next() else Iterator.empty.next()
    if (!ready.hasNext) ready = Iterator.empty // Frees the batch while the caller uses this row.
    row
  }

  // Synchronized because on Spark 3.5 a Python UDF reads its input on a thread of its own.
  def close(): Unit = synchronized {
    if (!closed) {
      closed = true
      whileOpen.set(null)
      releaseReady()
      pending.forEach { batch =>
        batch.values.foreach(_.cancel(false))
        batch.share.release()
      }
      pending.clear()
      pool.leave()
      worker.foreach(_.close())
      upstream.foreach(_.close())
    }
  }

  /** The batch's bytes stay counted until the caller asks for a row after its last. */
  private def takeOldest(): Option[Pending[K]] = synchronized {
    val oldest = Option(pending.poll())
    readyShare = oldest.map(_.share)
    readyShare.foreach(_.markAwaited())
    oldest
  }

  private def releaseReady(): Unit = synchronized {
    readyShare.foreach(_.release())
    readyShare = None
  }

  private def open(): Worker[A] = synchronized {
    if (closed) throw new IllegalStateException("The task has ended.")
    if (worker.isEmpty) worker = Some(start(task))
    worker.get
  }

  private def submit(): Unit = {
    val (keys, inputs) = (Vector.newBuilder[K], Vector.newBuilder[A])
    val present = new java.util.BitSet
    var (count, filled, size, bytes) = (0, 0, 1, 0L)
    while (
      filled < size && count < size.max(MaxRows) && bytes < pool.batchBytes(size) &&
      rows.hasNext
    ) {
      val item = rows.next()
      keys += item.key
      bytes += item.bytes
      if (item.input != null) {
        if (filled == 0) size = open().nextBatchSize() // Rows that are all null need no model.
        inputs += item.input
        present.set(count)
        filled += 1
      }
      count += 1
    }
    synchronized {
      if (!closed) {
        val share = new pool.Share(bytes)
        val stats = new BatchStats(share)
        val values = Some(inputs.result()).filter(_.nonEmpty).map { batch =>
          val opened = open()
          pool.submit(opened.run(batch, stats))
        }
        pending.add(new Pending(keys.result(), present, values, stats, share))
      }
    }
  }

  private def results(batch: Pending[K]): Iterator[(K, Any)] = {
    val values =
      try batch.values.fold(Seq.empty[Any])(_.get)
      catch { case e: ExecutionException => throw e.getCause }
    report(values.size, batch.stats)
    val each = values.iterator
    Iterator.tabulate(batch.keys.size)(i =>
      (batch.keys(i), if (batch.present.get(i)) each.next() else null)
    )
  }
}

private object Batches {
  // The look-ahead starts this long, and grows by a batch for each that is given out. So a query that
  // needs only a few rows reads few others.
  private val FirstPending = Constants("reading.first_files")

  private val MaxRows = 4096

  private def closeAtEnd(task: TaskContext, target: AtomicReference[AutoCloseable]): Unit =
    task.addTaskCompletionListener[Unit](_ => Option(target.get).foreach(_.close()))

  /** A batch in the pool. `present` marks the keys that have an input, and so one of `values`. */
  private final class Pending[K](
      val keys: IndexedSeq[K],
      val present: java.util.BitSet,
      val values: Option[Future[Seq[Any]]],
      val stats: BatchStats,
      val share: Pool#Share
  )
}
