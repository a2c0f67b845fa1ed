package sparkdeep.execution

import java.util.concurrent.{ExecutionException, Future}

import scala.collection.mutable

import org.apache.spark.TaskContext

import sparkdeep.runtime.Tally
import sparkdeep.runtime.image.Image

/** A row on its way through `Batches`. `image` is null for a null, and `bytes` is the key's size. */
private[sparkdeep] final class Item[K](val key: K, val image: Image, val bytes: Long = 0)

/**
 * Applies `function` to rows in the executor's pool, with a bounded look-ahead, and gives each key
 * with its result in the rows' order. Only the calling thread touches `rows` and calls `report`.
 *
 * Inside a task it closes when the task ends; elsewhere the caller closes it.
 */
private[sparkdeep] final class Batches[K](
    function: ImageFunction,
    rows: Iterator[Item[K]],
    report: (Int, Tally) => Unit
) extends Iterator[(K, Any)]
    with AutoCloseable {
  import Batches._

  private val task = Option(TaskContext.get())
  private val pending = new java.util.ArrayDeque[Pending[K]]
  private var worker = Option.empty[Worker]
  private var ready: Iterator[(K, Any)] = Iterator.empty
  private var closed = false

  Pool.join()
  task.foreach(_.addTaskCompletionListener[Unit](_ => close()))

  def hasNext: Boolean = ready.hasNext || {
    // One batch is always allowed, or chained operators would starve each other.
    while (!closed && (pending.isEmpty || Pool.hasRoom(pending.size)) && rows.hasNext) submit()
    synchronized(Option(pending.poll())).foreach(batch => ready = results(batch))
    ready.hasNext
  }

  def next(): (K, Any) = if (hasNext) ready.next() else Iterator.empty.next()

  // Synchronized because on Spark 3.5 a Python UDF reads its input on a thread of its own.
  def close(): Unit = synchronized {
    if (!closed) {
      closed = true
      pending.forEach { batch =>
        batch.values.foreach(_.cancel(false))
        Pool.hold(-batch.bytes)
      }
      pending.clear()
      Pool.leave()
      worker.foreach(_.close())
    }
  }

  private def open(): Worker = synchronized {
    if (closed) throw new IllegalStateException("The task has ended.")
    if (worker.isEmpty) worker = Some(function.open(task))
    worker.get
  }

  private def submit(): Unit = {
    val slots = mutable.ArrayBuffer.empty[(K, Boolean)]
    val images = mutable.ArrayBuffer.empty[Image]
    var bytes = 0L
    def size: Int = if (images.isEmpty) 1 else open().batchSize
    def full: Boolean =
      images.size >= size || slots.size >= MaxRows || bytes >= (size * BytesPerImage).min(MaxBytes)
    while (!full && rows.hasNext) {
      val item = rows.next()
      slots += item.key -> (item.image != null)
      bytes += item.bytes
      if (item.image != null) {
        images += item.image
        bytes += item.image.data.length + function.resultBytes(item.image)
      }
    }
    synchronized {
      if (!closed) {
        val tally = new Tally
        val values = Some(images.toList).filter(_.nonEmpty).map { batch =>
          val opened = open()
          Pool.submit(opened.run(batch, tally))
        }
        Pool.hold(bytes)
        pending.add(new Pending(slots.toList, values, tally, bytes))
      }
    }
  }

  private def results(batch: Pending[K]): Iterator[(K, Any)] = {
    val values =
      try batch.values.fold(Seq.empty[Any])(_.get)
      catch { case e: ExecutionException => throw e.getCause }
      finally Pool.hold(-batch.bytes)
    report(values.size, batch.tally)
    val each = values.iterator
    batch.slots.iterator.map { case (key, present) => key -> (if (present) each.next() else null) }
  }
}

private object Batches {
  private val MaxRows = 4096
  private val MaxBytes = 32L << 20

  // Large photos go in smaller batches, which share out evenly. Their time is mostly decoding.
  private val BytesPerImage = 512L << 10

  private final class Pending[K](
      val slots: Seq[(K, Boolean)],
      val values: Option[Future[Seq[Any]]],
      val tally: Tally,
      val bytes: Long
  )
}
